"""How well the T2's checks, and MRQy's measures, tell sound T2s from the same with TorchIO's artefacts.

python -m benchmarks.t2_torchio CASES --mrqy PYTHON [--scan FILE]... [--draws 2]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
import torchio
from scipy.stats import mannwhitneyu

from prostate_qc.assess.examiner import Examiner
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.evaluation.readability.t2_report import unseen_scans
from prostate_qc.evaluation.reporting import interval, table
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import Recommendation, Verdict
from prostate_qc.settings import Settings

SOUND = "sound"
# TorchIO's defaults, but that ghosts run within the slice, and blur and noise start above nothing.
ARTEFACTS = {
    "motion": torchio.RandomMotion(),
    "ghosting": torchio.RandomGhosting(axes=(0, 1)),
    "blur": torchio.RandomBlur(std=(0.5, 2)),
    "noise": torchio.RandomNoise(std=(0.05, 0.25)),
    "spike": torchio.RandomSpike(),
}
MRQY_SLICES = (0.35, 0.5, 0.65)  # of the stack's depth: those that cross the gland


def altered(image: Volume, kind: str) -> Volume:
    """Scale a scan so that its 99th percentile is 1, and give it an artefact, as a magnitude image."""
    voxels = image.voxels / np.percentile(image.voxels, 99)
    if kind != SOUND:
        to_ras = np.diag([-1.0, -1, 1, 1])
        scan = torchio.ScalarImage(
            tensor=torch.from_numpy(voxels.T.copy())[None], affine=to_ras @ image.affine
        )
        voxels = ARTEFACTS[kind](scan).numpy()[0].T
    return Volume(np.abs(np.ascontiguousarray(voxels, np.float32)), image.affine)


def score(verdict: Verdict) -> float:
    """Give the largest share of its failing limit that any check reaches. No gland counts as reaching it."""
    limits = [(check.value, catalogue()[check.code].bounds.fail) for check in verdict.checks]
    return max((value / limit for value, limit in limits if value is not None and limit), default=1.0)


def auc(scores: np.ndarray, is_spoiled: np.ndarray) -> float:
    spoiled, sound = scores[is_spoiled], scores[~is_spoiled]
    return mannwhitneyu(spoiled, sound).statistic / (len(spoiled) * len(sound))


def row(title: str, trials: list[dict]) -> list[object]:
    """MRQy is given the best of its measures for this row, and whichever direction suits that measure."""
    is_spoiled = np.array([each["kind"] != SOUND for each in trials])
    ours = np.array([each["score"] for each in trials])
    peers = {
        name: auc(np.array([each["mrqy"][name] for each in trials]), is_spoiled) for name in trials[0]["mrqy"]
    }
    best = max(peers, key=lambda name: abs(peers[name] - 0.5))
    low, high = interval(
        [each["patient"] for each in trials], lambda drawn: auc(ours[drawn], is_spoiled[drawn])
    )
    verdicts = [each["verdict"] for each in trials if each["kind"] != SOUND]
    return [
        title,
        len(verdicts),
        f"{auc(ours, is_spoiled):.3f} ({low:.3f} to {high:.3f})",
        f"{max(peers[best], 1 - peers[best]):.3f} ({best})",
        *(verdicts.count(each) for each in Recommendation),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--mrqy", required=True, help="the Python of an environment that has MRQy")
    parser.add_argument("--scan", type=Path, action="append", default=[])
    parser.add_argument("--draws", type=int, default=2)
    arguments = parser.parse_args()
    scans = unseen_scans(arguments.cases, arguments.scan)
    examiner, trials = Examiner(Settings()), []
    torch.manual_seed(0)
    command = [arguments.mrqy, "-I", Path(__file__).with_name("mrqy_measures.py")]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mrqy,
        tempfile.TemporaryDirectory() as folder,
    ):
        for scan in scans:
            for kind in [SOUND, *list(ARTEFACTS) * arguments.draws]:
                image = altered(scan.image, kind)
                np.save(
                    path := Path(folder, "slices.npy"),
                    image.voxels[[int(at * len(image.voxels)) for at in MRQY_SLICES]],
                )
                print(path, file=mrqy.stdin, flush=True)
                verdict = examiner.t2(image).verdict
                trial = {
                    "patient": scan.name,
                    "is_native": scan.is_native,
                    "kind": kind,
                    "score": score(verdict),
                }
                trials.append(
                    trial | {"verdict": verdict.recommendation, "mrqy": json.loads(mrqy.stdout.readline())}
                )
    native = [each for each in trials if each["is_native"]]
    rows = [row(kind, [each for each in trials if each["kind"] in (SOUND, kind)]) for kind in ARTEFACTS]
    rows += [row(f"All, {len(scans)} patients", trials)]
    rows += [row(f"All, the {len({each['patient'] for each in native})} on their own pixels", native)]
    print(table(["Artefact", "Scans", "Our AUC", "MRQy's best", *Recommendation], rows))


if __name__ == "__main__":
    main()
