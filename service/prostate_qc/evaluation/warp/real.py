"""Trials on real DWI, whose own field is unknown: its images must agree, and an added warp must come back."""

from collections.abc import Iterator, Sequence

import numpy as np

from prostate_qc.evaluation.warp.trials import Trial, outline_follows, unanswered_mm
from prostate_qc.imaging.pair import prepare_pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.models import Models
from prostate_qc.measure.warp.added_warp import AddedWarp
from prostate_qc.simulation.fields import LEFT_OUT, TRAINED, Field
from prostate_qc.simulation.real_exams import RealExam
from prostate_qc.simulation.simulator import Warp


def real_warps(count: int) -> list[Warp]:
    """List every family in turn, at sizes that fill 2 to 10 mm evenly."""
    families = TRAINED + LEFT_OUT
    return [Warp(families[index % len(families)], 2 + 8 * (index + 0.5) / count) for index in range(count)]


def add_warp(exam: RealExam, gland: Volume, warp: Warp, rng: np.random.Generator) -> tuple[AddedWarp, Field]:
    """Add a warp of any family to all of an exam's diffusion images."""
    dwi, field = exam.warped(gland, warp, rng)
    shift_mm, axes = Volume(field.shift_mm.numpy(), exam.low.affine), exam.low.grid.axes
    return AddedWarp(prepare_pair(exam.t2, dwi), shift_mm, axes[:, exam.phase_direction.axis]), field


def real_trials(
    models: Models, exam: RealExam, warps: Sequence[Warp], seed: int, done: int = 0
) -> Iterator[Trial]:
    """Add each warp after the first `done`, and compare it with the change in the field."""
    gland = models.find_gland(exam.t2)
    before = models.measure(prepare_pair(exam.t2, exam.dwi), gland)[1]
    inside = gland.resampled(before.displacement.grid).voxels > 0.5
    outline = before.dwi_gland.resampled(exam.low.grid)
    for index in range(done, len(warps)):
        added, field = add_warp(exam, gland, warps[index], np.random.default_rng([seed, index]))
        measured, after = models.measure(added.pair, gland)
        recovery = added.recovery(before, after)
        yield Trial(
            patient=exam.patient,
            family=warps[index].family,
            size_mm=recovery.added_mm,
            phase_direction=exam.phase_direction,
            measured=measured,
            read_mm=recovery.recovered_mm,
            error_mm=recovery.error_mm,
            worst_fifth_mm=recovery.worst_fifth_mm,
            unanswered_mm=unanswered_mm(added.true_change(before.displacement).voxels[inside]),
            outline_follows=outline_follows(outline, field, after.dwi_gland, exam.phase_direction),
        )


def agreement(models: Models, exam: RealExam) -> Iterator[tuple[str, float, float]]:
    """Read each image alone, then all together.

    Give its name, its local p95, and the p95 in the gland of how far its field lies from the lowest b's.
    """
    gland = models.find_gland(exam.t2)
    lowest = None
    for name, dwi in (exam.dwi.each_alone() | {"all together": exam.dwi}).items():
        measured, maps = models.measure(prepare_pair(exam.t2, dwi), gland)
        field_mm = maps.displacement.resampled(gland.grid, extend=True).voxels[gland.voxels > 0.5]
        lowest = field_mm if lowest is None else lowest
        apart_mm = np.percentile(np.linalg.norm(field_mm - lowest, axis=1), 95)
        yield name, measured.displacement.local_p95_mm or 0, float(apart_mm)
