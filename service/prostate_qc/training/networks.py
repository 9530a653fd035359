"""From a CSV of cases, and a folder of unlabelled exams, to the weights of a network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import nn

from prostate_qc.measure.bundle import DEFAULT_BUNDLE, DISPLACEMENT, SEGMENTER, bundle_file, write_manifest
from prostate_qc.measure.device import choose_device, placed
from prostate_qc.measure.models import Models
from prostate_qc.measure.unet import GlandNetwork
from prostate_qc.measure.warp.network import WarpNetwork
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.phantom import Pelvis
from prostate_qc.simulation.real_exams import each_exam
from prostate_qc.simulation.simulator import EXAM_GRID
from prostate_qc.training.cases import held_out, read_cases, split
from prostate_qc.training.displacement import train_displacement
from prostate_qc.training.fingerprint import fingerprint
from prostate_qc.training.loop import Schedule, save_weights
from prostate_qc.training.patients import Learned, pseudonym, record_patients
from prostate_qc.training.real_dwi import anatomies_of_exams, anatomies_without_t2
from prostate_qc.training.segmenter import train_segmenter

PHANTOM_SEEDS = range(1000, 1003)  # they add shapes; the demo and the tests use other seeds
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Training(Generic[Network]):
    file_name: str
    make: Callable[[], Network]
    train: Callable[[Network, Sequence[Anatomy], Schedule, Path], None]

    def run(self, anatomies: Sequence[Anatomy], bundle: Path, schedule: Schedule, start: Path | None) -> None:
        """Train, and write the weights into `bundle`. A checkpoint there resumes a stopped run."""
        before = Learned.of(start) if start else None
        torch.manual_seed(schedule.seed)
        network = placed(self.make(), choose_device(), start)
        weights, patients = bundle / self.file_name, [anatomy.patient for anatomy in anatomies]
        checkpoint = weights.with_name(
            f"{weights.stem}-{fingerprint(patients, start, schedule.seed)}.checkpoint"
        )
        self.train(network, [*anatomies, *_phantoms()], schedule, checkpoint)
        save_weights(network, weights)
        write_manifest(bundle, self.file_name)
        record_patients(weights, patients, before)
        checkpoint.unlink()


SEGMENTER_TRAINING = Training(SEGMENTER, GlandNetwork, train_segmenter)
DISPLACEMENT_TRAINING = Training(DISPLACEMENT, WarpNetwork, train_displacement)


def run_segmenter(
    cases: Path, bundle: Path, schedule: Schedule, fold: int | None, start: Path | None
) -> None:
    """Train the segmenter on the cases that `fold` does not hold out."""
    SEGMENTER_TRAINING.run(
        [case.anatomy() for case in split(read_cases(cases), fold)[0]], bundle, schedule, start
    )


def run_displacement(
    cases: Path | None,
    exams: Path | None,
    bundle: Path,
    schedule: Schedule,
    fold: int | None,
    start: Path | None,
) -> None:
    """Train the displacement network on cases with masks, on unlabelled DICOM exams, or on both.

    The exams are first read by the bundle that holds `start`. With exams alone, that is the built-in one.
    """
    listed = read_cases(cases) if cases else []
    chosen, unseen = split(listed, fold)[0], held_out(listed, fold)
    anatomies = [*(case.anatomy() for case in chosen if case.contrast == "t2"), *anatomies_without_t2(chosen)]
    if exams:
        start = start or (None if cases else bundle_file(DEFAULT_BUNDLE, DISPLACEMENT))
        teacher = Models(start.parent if start and start.name == DISPLACEMENT else DEFAULT_BUNDLE)
        seen = (exam for exam in each_exam(exams) if exam.patient not in unseen)
        anatomies += anatomies_of_exams(seen, teacher, pseudonym)
    DISPLACEMENT_TRAINING.run(anatomies, bundle, schedule, start)


def _phantoms() -> list[Anatomy]:
    scans = {seed: Pelvis(seed).scan(EXAM_GRID) for seed in PHANTOM_SEEDS}
    return [Anatomy.of(f"phantom-{seed}", scan.t2, scan.gland, is_t2=True) for seed, scan in scans.items()]
