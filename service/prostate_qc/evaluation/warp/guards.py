"""Trials of scans that have no warp: faults that must never be accepted, and sound scans that look odd."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from prostate_qc.evaluation.warp.trials import B_VALUES, Trial, gland_in, posed_exams
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.pair import prepare_pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.models import Models
from prostate_qc.results import Cause
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.fields import Family
from prostate_qc.simulation.lookalikes import Finding
from prostate_qc.simulation.scanner import with_patch
from prostate_qc.simulation.simulator import Exam, Warp
from prostate_qc.training.segmenter import without_gland

PATCH_RADIUS_MM = 5.0  # the 10 mm lesion that a DWI must be able to show
EDGE_DEPTH_MM = (1.5, 5.0)  # of a patch's centre: from two thirds in the gland to touching its surface
VOID, PILE_UP = 0.1, 3.0
MISSED = 0.08
SHIFT_MM = 12.0
NO_WARP = Warp(Family.UNIFORM, 0)
Scans = tuple[Volume, Diffusion]


@dataclass(frozen=True)
class Guard:
    """`make` gives the T2 and the DWI, from an unwarped exam and another patient.

    `cause` is what the fault should be called, and `share` its number of trials over the usual one.
    """

    make: Callable[[Exam, Anatomy], Scans]
    cause: Cause | None = None
    share: int = 1


def _noise(exam: Exam, other: Anatomy) -> Scans:
    def noise(image: Volume) -> Volume:
        return Volume(exam.rng.rayleigh(size=image.voxels.shape).astype(np.float32), image.affine)

    return exam.t2, exam.diffusion(B_VALUES).each(noise)


def _other_patient(exam: Exam, other: Anatomy) -> Scans:
    return exam.t2, Exam(other, exam.rng, exam.warp, gland_ml=exam.gland_ml).diffusion(B_VALUES)


def _patch_at_edge(factor: float) -> Callable[[Exam, Anatomy], Scans]:
    """Put a patch just under the surface of the gland's back half."""

    def make(exam: Exam, other: Anatomy) -> Scans:
        depth_mm = ndimage.distance_transform_edt(exam.dwi_gland.voxels > 0.5, exam.grid.spacing_mm[::-1])
        points_mm = exam.grid.points_mm()[(depth_mm >= EDGE_DEPTH_MM[0]) & (depth_mm <= EDGE_DEPTH_MM[1])]
        centre_mm = exam.rng.choice(points_mm[points_mm[:, 1] > exam.move_mm[1]])
        dwi = exam.diffusion(B_VALUES)
        return exam.t2, dwi.each(lambda image: with_patch(image, centre_mm, PATCH_RADIUS_MM, factor))

    return make


def _short_stack(exam: Exam, other: Anatomy) -> Scans:
    def shortened(image: Volume) -> Volume:
        areas = exam.dwi_gland.resampled(image.grid).voxels.sum((1, 2))
        first = int(np.argmax(np.cumsum(areas) - areas >= MISSED * areas.sum()))
        return Volume(image.voxels[first:], image.affine).moved(first * image.affine[:3, 2])

    return exam.t2, exam.diffusion(B_VALUES).each(shortened)


def _shifted(exam: Exam, other: Anatomy) -> Scans:
    """Put the gland `SHIFT_MM` from where it was, along an axis or in any direction."""
    along = np.eye(3)[exam.rng.integers(3)] * exam.rng.choice([-1, 1])
    by_mm = SHIFT_MM * (along if exam.scene.chance(0.5) else exam.scene.direction()) - exam.move_mm
    return exam.t2, exam.diffusion(B_VALUES).each(lambda image: image.moved(by_mm))


def _sound(
    *findings: Finding, gland_ml: float | None = None, images: Callable[[Exam], Diffusion] | None = None
) -> Guard:
    def make(exam: Exam, other: Anatomy) -> Scans:
        if findings or gland_ml:
            exam = Exam(exam.anatomy, exam.rng, NO_WARP, gland_ml=gland_ml, findings=findings)
        dwi = images(exam) if images else exam.diffusion(B_VALUES)
        return exam.t2, replace(dwi, phase_direction=exam.phase_direction)

    return Guard(make)


FAULTS = {
    "DWI is noise": Guard(_noise),
    "DWI of another patient": Guard(_other_patient, share=2),
    "10 mm void at the back edge": Guard(_patch_at_edge(VOID), share=3),
    "10 mm pile-up at the back edge": Guard(_patch_at_edge(PILE_UP), share=3),
    "8 % of the gland missed": Guard(_short_stack, Cause.COVERAGE),
    "No gland": Guard(lambda exam, other: (without_gland(exam), exam.diffusion(B_VALUES))),
    "12 mm shift": Guard(_shifted, Cause.MOTION, share=14),  # 210 trials, at the usual 15
}
SOUND = {
    **{finding.capitalize(): _sound(finding) for finding in Finding},
    "15 ml gland": _sound(gland_ml=15),
    "200 ml gland": _sound(gland_ml=200),
    "With b = 2000": _sound(images=lambda exam: exam.diffusion((50, 2000))),
    "Tumour, ADC map alone": _sound(Finding.TUMOUR, images=lambda exam: Diffusion(adc=exam.adc())),
    "Tumour, b = 1400 alone, unstated": _sound(
        Finding.TUMOUR, images=lambda exam: Diffusion(unlabelled=exam.dwi(1400))
    ),
}
GUARDS = FAULTS | SOUND


def guard_trials(
    models: Models, anatomies: Sequence[Anatomy], name: str, count: int, seed: int, done: int = 0
) -> Iterator[Trial]:
    """Run one of `GUARDS` `count` times, after the first `done`."""
    for _, exam, gland in posed_exams(models, anatomies, [NO_WARP] * count, seed, done):
        others = [each for each in anatomies if each.patient != exam.anatomy.patient] or anatomies
        t2, dwi = GUARDS[name].make(exam, others[int(exam.rng.integers(len(others)))])
        if t2 is not exam.t2:
            gland = gland_in(models, t2)
        yield Trial(
            patient=exam.anatomy.patient,
            phase_direction=exam.phase_direction,
            guard=name,
            measured=models.measure(prepare_pair(t2, dwi), gland)[0] if gland else None,
        )
