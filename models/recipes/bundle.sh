#!/usr/bin/env bash
# Rebuilds the built-in bundle: models/recipes/bundle.sh CASES.csv OUT [EXAMS]
# EXAMS is the folder of the public DICOM exams, two of which are learned from.
# OUT/held-out never sees fold 0. OUT/all goes on from it with every patient, and is the bundle.
# Run it again after a stop: finished stages are passed over, and the stopped one resumes.
set -euo pipefail
cases=$1 out=$2 exams=${3:-} recipes=$(dirname "$0")

# stage MODEL FOLDER [the stage to go on from] -- OPTIONS
stage() {
    local model=$1 folder=$2 start=()
    [[ $3 == -- ]] || { start=(--start "$out/$3/$model.safetensors"); shift; }
    [[ -f $out/$folder/$model.safetensors ]] ||
        prostate-qc train "$model" "$cases" --out "$out/$folder" "${start[@]}" "${@:4}"
}

stage segmenter first -- --fold 0 --steps 5400 --rate 2e-3
stage segmenter held-out first -- --fold 0 --steps 5000 --rate 1.4e-3 --seed 1
stage displacement first -- --fold 0 --steps 6000 --rate 1.3e-3
stage displacement held-out first -- --fold 0 --steps 3500 --rate 8e-4 --seed 1
stage protonet first -- --fold 0 --recipe "$recipes/protonet-bundle.toml"
stage protonet second first -- --fold 0 --recipe "$recipes/protonet-bundle-2.toml"
stage protonet third second -- --fold 0 --recipe "$recipes/protonet-bundle-3.toml"
stage protonet held-out third -- --fold 0 --recipe "$recipes/protonet-bundle-4.toml"
prostate-qc train ensemble "$cases" --out "$out/held-out" --fold 0

mkdir -p "$out/all"
cp -n "$out"/held-out/{protonet.safetensors,prototypes.json,patients.json} "$out/all"
stage segmenter all held-out -- --steps 2000 --rate 7e-4 --seed 2
stage displacement everyone held-out -- --steps 1200 --rate 4e-4 --seed 2
stage displacement all everyone -- ${exams:+--exams "$exams"/ProstateX-0000} --steps 4800 --rate 7e-4 --seed 3
series=()
for each in ProstateX-0000/{03-t2tsesag,04-t2tsetra,05-t2tsecor} US-Biopsy-0001; do
    [[ -z $exams ]] || series+=(--series "$exams/$each")
done
stage t2 all -- --fold 0 --steps 11000 "${series[@]}"
prostate-qc train ensemble "$cases" --out "$out/all"
