"""Trials of the whole measurement against a known warp, on synthesised and on real DWI."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.displace import carry
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import prepare_pair
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.measurements import Measurements
from prostate_qc.measure.models import Models
from prostate_qc.measure.sampling import offsets_mm, sample
from prostate_qc.measure.warp.local_warp import LocalWarp
from prostate_qc.results import Value
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.fields import LEFT_OUT, TRAINED, Family, Field
from prostate_qc.simulation.real_exams import RealExam
from prostate_qc.simulation.simulator import Exam, Warp

# (from mm, to mm, share of the trials): most lie where a wrong verdict would matter most.
SIZES = ((0.0, 2.0, 0.22), (2.0, 3.0, 0.07), (3.0, 5.0, 0.1), (5.0, 6.0, 0.13), (6.0, 10.0, 0.48))
WARPS_PER_T2 = 5
MOVED_EDGE_MM = 3.0


class Trial(Value):
    """`size_mm` is the true `local_p95_mm`. On real DWI, it and the errors are of the added warp alone.

    `error_mm` is the field's mean error over the gland, and `worst_fifth_mm` over its most displaced fifth.
    `outline_follows` is the share of the gland's boundary shift that the DWI's outline shows.
    """

    patient: str
    real: bool
    family: Family
    size_mm: float
    phase_index: int
    axis_named: bool = True
    guard: str | None = None
    measured: Measurements | None = None
    read_mm: float | None = None
    error_mm: float | None = None
    worst_fifth_mm: float | None = None
    outline_follows: float | None = None


def draw_warps(count: int, families: Sequence[Family], rng: np.random.Generator) -> list[Warp]:
    """`SIZES` in their shares, spread evenly over the families, in random order."""
    bands = np.searchsorted(np.cumsum([share for *_, share in SIZES]), (np.arange(count) + 0.5) / count)
    warps = [
        Warp(families[index % len(families)], rng.uniform(*SIZES[band][:2]), rng.normal(0, 1.5))
        for index, band in enumerate(bands)
    ]
    return [warps[index] for index in rng.permutation(count)]


def real_warps(count: int) -> list[Warp]:
    """Every family in turn, at sizes that fill 2 to 10 mm evenly."""
    families = TRAINED + LEFT_OUT
    return [Warp(families[index % len(families)], 2 + 8 * (index + 0.5) / count) for index in range(count)]


def simulated_trials(
    models: Models, anatomies: Sequence[Anatomy], warps: Sequence[Warp], seed: int, done: int = 0
) -> Iterator[Trial]:
    """The trials after the first `done`. One in ten names no phase axis."""
    for first in range(done - done % WARPS_PER_T2, len(warps), WARPS_PER_T2):
        anatomy = anatomies[first // WARPS_PER_T2 % len(anatomies)]
        posed = Exam(anatomy, np.random.default_rng([seed, first]), warps[first])
        try:
            gland = models.find_gland(posed.t2)
        except UnusableImage:
            gland = None
        for index in range(max(first, done), min(first + WARPS_PER_T2, len(warps))):
            exam = posed.again(np.random.default_rng([seed, first, index]), warps[index])
            yield _simulated_trial(models, exam, gland, name_axis=index % 10 != 3)


def _simulated_trial(models: Models, exam: Exam, gland: Volume | None, *, name_axis: bool) -> Trial:
    truth = LocalWarp.of(exam.displacement, exam.gland, np.eye(3)[exam.phase_direction.axis])
    trial = Trial(
        patient=exam.anatomy.patient,
        real=False,
        family=exam.warp.family,
        size_mm=truth.p95_mm,
        phase_index=exam.phase_direction.axis,
        axis_named=name_axis,
    )
    if gland is None:
        return trial
    measured, maps = models.measure(exam.pair(name_axis=name_axis), gland)
    inside = exam.gland.voxels > 0.5
    found = maps.displacement.resampled(exam.grid, extend=True).voxels
    unwarped = Volume(exam.scene.gland.numpy(), exam.grid.affine)
    scores = field_errors(found[inside], exam.displacement.voxels[inside]) | {
        "measured": measured,
        "read_mm": measured.displacement.local_p95_mm,
        "outline_follows": _outline_follows(unwarped, exam.field, maps.dwi_gland, exam.phase_direction.axis),
    }
    return trial.model_copy(update=scores)


def real_trials(
    models: Models, exam: RealExam, warps: Sequence[Warp], seed: int, done: int = 0
) -> Iterator[Trial]:
    gland = models.find_gland(exam.t2)
    before = models.measure(prepare_pair(exam.t2, exam.dwi), gland)[1]
    for index in range(done, len(warps)):
        dwi, field = exam.warped(gland, warps[index], np.random.default_rng([seed, index]))
        measured, after = models.measure(prepare_pair(exam.t2, dwi), gland)
        yield _real_trial(exam, warps[index], field, before, after).model_copy(update={"measured": measured})


def _real_trial(exam: RealExam, warp: Warp, field: Field, before: Maps, after: Maps) -> Trial:
    grid = before.displacement.grid
    gland = before.t2_gland.resampled(grid)
    inside, direction = gland.voxels > 0.5, exam.low.grid.axes[:, exam.phase_direction.axis]
    truth = true_change(exam, field, before.displacement)
    change = Volume(after.displacement.voxels - before.displacement.voxels, grid.affine)
    outline = before.dwi_gland.resampled(exam.low.grid)
    return Trial(
        patient=exam.patient,
        real=True,
        family=warp.family,
        size_mm=LocalWarp.of(truth, gland, direction).p95_mm,
        phase_index=exam.phase_direction.axis,
        read_mm=LocalWarp.of(change, gland, direction).p95_mm,
        outline_follows=_outline_follows(outline, field, after.dwi_gland, exam.phase_direction.axis),
        **field_errors(change.voxels[inside], truth.voxels[inside]),
    )


def true_change(exam: RealExam, added: Field, before: Volume) -> Volume:
    """The added warp where each T2 point's tissue lay in the DWI, which the field `before` says."""
    grid, dwi_grid = before.grid, exam.low.grid
    at_mm = offsets_mm(grid) + torch.from_numpy(before.voxels @ grid.axes).float()
    shift = sample(added.shift_mm[None], dwi_grid, grid, at_mm, extend=True)[0].numpy()
    return Volume(
        (shift[..., None] * dwi_grid.axes[:, exam.phase_direction.axis]).astype(np.float32), grid.affine
    )


def field_errors(found_mm: Array, true_mm: Array) -> dict[str, float]:
    """From vectors (n, 3) in the gland. The error is the whole length of the difference."""
    error = np.linalg.norm(found_mm - true_mm, axis=1)
    displaced = np.linalg.norm(true_mm - np.median(true_mm, 0), axis=1)
    worst = displaced >= np.percentile(displaced, 80)
    return {"error_mm": float(error.mean()), "worst_fifth_mm": float(error[worst].mean())}


def _outline_follows(unwarped: Volume, field: Field, found: Volume, axis: int) -> float | None:
    """Over both ends of each line through the gland along the phase axis, where the end truly moved."""
    spacing_mm = float(unwarped.grid.spacing_mm[axis])
    masks = [
        unwarped.voxels,
        carry(unwarped.voxels, field.shift_mm.numpy() / spacing_mm, axis),
        found.resampled(unwarped.grid).voxels,
    ]
    lines = np.moveaxis(np.stack(masks) > 0.5, -1 - axis, -1)
    lines = lines[:, lines.any(-1).all(0)]
    start, true, seen = np.concatenate([lines.argmax(-1), lines[..., ::-1].argmax(-1)], 1) * spacing_mm
    far = np.abs(true - start) >= MOVED_EDGE_MM
    if not far.any():
        return None
    return float(((seen - start) * np.sign(true - start))[far].sum() / np.abs(true - start)[far].sum())
