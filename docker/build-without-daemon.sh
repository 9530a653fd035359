#!/usr/bin/env bash
# Builds docker/Dockerfile with buildah, where there is neither a Docker engine nor a registry. Run it as root:
#     docker/build-without-daemon.sh WORK_FOLDER
# The base image is a stand-in: Debian's minimal system and its CPython, under the name of the real one.
# It leaves the image's files in WORK_FOLDER/root and its settings in WORK_FOLDER/image.json. A second run
# reuses the base and torch. If PIP_FIND_LINKS names a folder of wheels, such as torch's CPU build, pip sees it.
set -euo pipefail
mkdir -p "$1"
work=$(realpath "$1")
cd "$(dirname "$0")/.."
build() { buildah --root "$work/storage" --runroot "$work/run" "$@"; }
base=docker.io/library/$(awk '/^FROM/ { print $2; exit }' docker/Dockerfile)

if ! build images "$base" >/dev/null 2>&1; then
    rm -rf "$work/base"
    debootstrap --variant=minbase --include=python3-venv,python-is-python3,ca-certificates,tzdata,netbase \
        bookworm "$work/base"
    cp /etc/ssl/certs/ca-certificates.crt "$work/base/etc/ssl/certs/" # trust what this host trusts
    printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\nfind-links = /mnt\n' >"$work/base/etc/pip.conf"
    container=$(build from scratch)
    build add --quiet "$container" "$work/base" /
    build config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    build commit --quiet --rm "$container" "$base"
    rm -rf "$work/base"
fi

build bud --isolation chroot --pull-never --layers --file docker/Dockerfile --tag prostate-qc:local \
    --ignorefile docker/Dockerfile.dockerignore ${PIP_FIND_LINKS:+--volume "$PIP_FIND_LINKS:/mnt:ro"} .

build inspect --type image prostate-qc:local >"$work/image.json"
container=$(build from --pull-never prostate-qc:local)
rm -rf "$work/root"
cp --archive "$(build mount "$container")" "$work/root"
build rm "$container"
