"""Trials of scans whose fault is no warp: each has one right kind of answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prostate_qc.errors import UnusableImage
from prostate_qc.evaluation.trials import Trial
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.models import Models
from prostate_qc.results import Cause
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.fields import Family
from prostate_qc.simulation.scanner import with_patch
from prostate_qc.simulation.simulator import Exam, Warp
from prostate_qc.training.segmenter import without_gland

PATCH_RADIUS_MM = 6.0
MISSED = 0.08
SHIFT_MM = 12.0
Spoil = Callable[[Exam, Anatomy], Pair]


@dataclass(frozen=True)
class Guard:
    """`spoil` makes the pair from an exam and another patient. `cause` is what it should be called."""

    spoil: Spoil
    cause: Cause | None = None


def _noise(exam: Exam, other: Anatomy) -> Pair:
    pair = exam.pair()
    return replace(
        pair, low=Volume(exam.rng.rayleigh(size=pair.low.voxels.shape).astype(np.float32), pair.low.affine)
    )


def _other_patient(exam: Exam, other: Anatomy) -> Pair:
    return replace(Exam(other, exam.rng, exam.warp, gland_ml=exam.gland_ml).pair(), t2=exam.t2)


def _patch(factor: float) -> Spoil:
    def spoil(exam: Exam, other: Anatomy) -> Pair:
        pair, centre_mm = exam.pair(), exam.move_mm + 0.45 * exam.radii_mm * exam.scene.direction()
        return replace(pair, low=with_patch(pair.low, centre_mm, PATCH_RADIUS_MM, factor))

    return spoil


def _short_stack(exam: Exam, other: Anatomy) -> Pair:
    pair = exam.pair()
    areas = exam.dwi_gland.resampled(pair.low.grid).voxels.sum((1, 2))
    kept = (np.cumsum(areas) - areas >= MISSED * areas.sum()).astype(np.float32)[:, None, None]
    low, covered = (Volume(volume.voxels * kept, volume.affine) for volume in (pair.low, pair.covered))
    return replace(pair, low=low, covered=covered)


def _shifted(exam: Exam, other: Anatomy) -> Pair:
    return exam.again(exam.rng, Warp(Family.UNIFORM, 0, SHIFT_MM)).pair()


GUARDS = {
    "DWI is noise": Guard(_noise),
    "DWI of another patient": Guard(_other_patient),
    "12 mm signal void": Guard(_patch(0.1)),
    "12 mm pile-up": Guard(_patch(3.0)),
    "8 % of the gland missed": Guard(_short_stack, Cause.COVERAGE),
    "no gland": Guard(lambda exam, other: replace(exam.pair(), t2=without_gland(exam))),
    "12 mm uniform shift": Guard(_shifted, Cause.MOTION),
}


def guard_trials(models: Models, anatomies: Sequence[Anatomy], seed: int, done: int = 0) -> Iterator[Trial]:
    """Each of `GUARDS` on each patient, after the first `done`."""
    for index in range(done, len(anatomies) * len(GUARDS)):
        patient, kind = divmod(index, len(GUARDS))
        exam = Exam(anatomies[patient], np.random.default_rng([seed, index]), Warp(Family.UNIFORM, 0))
        name = list(GUARDS)[kind]
        pair = GUARDS[name].spoil(exam, anatomies[patient - 1])
        try:
            measured = models.measure(pair, models.find_gland(pair.t2))[0]
        except UnusableImage:
            measured = None
        yield Trial(
            patient=exam.anatomy.patient,
            real=False,
            family=Family.UNIFORM,
            size_mm=0,
            phase_index=exam.phase_direction.axis,
            guard=name,
            measured=measured,
        )
