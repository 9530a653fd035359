"""Trials of the whole measurement against a known warp, on synthesised DWI."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from prostate_qc.errors import UnusableImage
from prostate_qc.evaluation.trial_log import logged
from prostate_qc.imaging.displace import carry
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.measurements import Measurements
from prostate_qc.measure.models import Models
from prostate_qc.measure.warp.added_warp import field_errors_mm
from prostate_qc.measure.warp.local_warp import LocalWarp
from prostate_qc.results import PhaseDirection, Value
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.fields import Family, Field
from prostate_qc.simulation.simulator import Exam, Warp
from prostate_qc.training.fingerprint import fingerprint

# (from mm, to mm, share of the trials): most lie where a wrong verdict would matter most.
SIZES = ((0.0, 2.0, 0.22), (2.0, 3.0, 0.07), (3.0, 5.0, 0.1), (5.0, 6.0, 0.13), (6.0, 10.0, 0.48))
WARPS_PER_T2 = 5
B_VALUES = (50, 800)
NOISY_SNR = (2.0, 6.0)  # at the low b-value, in one trial of six; the others have 8 to 65
MOVED_EDGE_MM = 3.0  # two pixels: a smaller move of an outline is lost in rounding


class Trial(Value):
    """`size_mm` is the true `local_p95_mm`. On real DWI, it and the errors are of the added warp alone.

    `error_mm` is the field's mean error over the gland, and `worst_fifth_mm` over its most displaced fifth.
    `unanswered_mm` is the latter for the answer "no distortion". `outline_follows` is the share of the shift
    of the gland's boundary that the DWI's outline shows.
    """

    patient: str
    family: Family = Family.UNIFORM
    size_mm: float = 0
    phase_direction: PhaseDirection
    axis_named: bool = True
    is_noisy: bool = False
    guard: str | None = None
    measured: Measurements | None = None
    read_mm: float | None = None
    error_mm: float | None = None
    worst_fifth_mm: float | None = None
    unanswered_mm: float | None = None
    outline_follows: float | None = None


@dataclass(frozen=True)
class TrialLog:
    """A file for each run of trials, named by the models, by all their inputs and by the measuring code."""

    folder: Path
    models: Models

    def run(self, trials: Callable[..., Iterable[Trial]], count: int, *inputs: object) -> list[Trial]:
        """Give all `count` of `trials(models, *inputs)`, running only those that the log lacks."""
        path = self.folder / f"{trials.__name__}-{fingerprint(self.models.version, inputs)}.jsonl"
        return logged(path, count, lambda done: trials(self.models, *inputs, done=done), Trial)


def draw_warps(count: int, families: Sequence[Family], rng: np.random.Generator) -> list[Warp]:
    """Draw `SIZES` in their shares, spread evenly over the families, in random order."""
    bands = np.searchsorted(np.cumsum([share for *_, share in SIZES]), (np.arange(count) + 0.5) / count)
    warps = [
        Warp(families[index % len(families)], rng.uniform(*SIZES[band][:2]), rng.normal(0, 1.5))
        for index, band in enumerate(bands)
    ]
    return [warps[index] for index in rng.permutation(count)]


def posed_exams(
    models: Models, anatomies: Sequence[Anatomy], warps: Sequence[Warp], seed: int, done: int
) -> Iterator[tuple[int, Exam, Volume | None]]:
    """Number the exams after the first `done`. Several share a T2, and so the outline found on it."""
    for first in range(done - done % WARPS_PER_T2, len(warps), WARPS_PER_T2):
        anatomy = anatomies[first // WARPS_PER_T2 % len(anatomies)]
        posed = Exam(anatomy, np.random.default_rng([seed, first]), warps[first])
        gland = gland_in(models, posed.t2)
        for index in range(max(first, done), min(first + WARPS_PER_T2, len(warps))):
            yield index, posed.again(np.random.default_rng([seed, first, index]), warps[index]), gland


def gland_in(models: Models, t2: Volume) -> Volume | None:
    """Outline the gland, if one is found."""
    try:
        return models.find_gland(t2)
    except UnusableImage:
        return None


def simulated_trials(
    models: Models, anatomies: Sequence[Anatomy], warps: Sequence[Warp], seed: int, done: int = 0
) -> Iterator[Trial]:
    """Run the trials after the first `done`. One in ten names no phase axis, and one in six is noisy."""
    for index, exam, gland in posed_exams(models, anatomies, warps, seed, done):
        if is_noisy := index % 6 == 4:
            exam.protocol = replace(exam.protocol, noise=1 / exam.scene.log_uniform(*NOISY_SNR))
        truth = LocalWarp.of(exam.displacement, exam.gland, np.eye(3)[exam.phase_direction.axis])
        trial = Trial(
            patient=exam.anatomy.patient,
            family=exam.warp.family,
            size_mm=truth.p95_mm,
            phase_direction=exam.phase_direction,
            axis_named=index % 10 != 3,
            is_noisy=is_noisy,
        )
        yield _measured(trial, models, exam, gland) if gland else trial


def _measured(trial: Trial, models: Models, exam: Exam, gland: Volume) -> Trial:
    measured, maps = models.measure(exam.pair(B_VALUES, name_axis=trial.axis_named), gland)
    inside = exam.gland.voxels > 0.5
    true_mm = exam.displacement.voxels[inside]
    found_mm = maps.displacement.resampled(exam.grid, extend=True).voxels[inside]
    error_mm, worst_fifth_mm = field_errors_mm(found_mm, true_mm)
    unwarped = Volume(exam.scene.gland.numpy(), exam.grid.affine)
    scores = {
        "measured": measured,
        "read_mm": measured.displacement.local_p95_mm,
        "error_mm": error_mm,
        "worst_fifth_mm": worst_fifth_mm,
        "unanswered_mm": unanswered_mm(true_mm),
        "outline_follows": outline_follows(unwarped, exam.field, maps.dwi_gland, exam.phase_direction),
    }
    return trial.model_copy(update=scores)


def unanswered_mm(true_mm: Array) -> float:
    """Give the error in the most displaced fifth of the answer "no distortion", granted the true shift."""
    return field_errors_mm(np.median(true_mm, 0), true_mm)[1]


def outline_follows(unwarped: Volume, field: Field, found: Volume, phase: PhaseDirection) -> float | None:
    """Compare both ends of each line through the gland along the phase axis, where the end truly moved."""
    spacing_mm = float(unwarped.grid.spacing_mm[phase.axis])
    moved = carry(unwarped.voxels, field.shift_mm.numpy() / spacing_mm, phase.axis)
    masks = [unwarped.voxels, moved, found.resampled(unwarped.grid).voxels]
    lines = np.moveaxis(np.stack(masks) > 0.5, -1 - phase.axis, -1)
    lines = lines[:, lines.any(-1).all(0)]
    start, true, seen = np.concatenate([lines.argmax(-1), lines[..., ::-1].argmax(-1)], 1) * spacing_mm
    far = np.abs(true - start) >= MOVED_EDGE_MM
    if not far.any():
        return None
    return float(((seen - start) * np.sign(true - start))[far].sum() / np.abs(true - start)[far].sum())
