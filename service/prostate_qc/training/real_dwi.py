"""Real diffusion images made into lessons, with no label.

All images of one acquisition share one field. The networks' readings of them are averaged, and the images
are unwarped by that. The simulator then warps them anew: whichever b-value or map the network is shown, it
must give the same field, and the added warp must come back.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from prostate_qc.assess.criteria import DEFAULT_LIMITS
from prostate_qc.assess.policy import is_matched
from prostate_qc.errors import ProstateQCError, UnusableImage
from prostate_qc.imaging.diffusion import LEAST_B_RANGE
from prostate_qc.imaging.files import read_volume
from prostate_qc.imaging.pair import prepare_pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.models import Models
from prostate_qc.measure.sampling import blur, offsets_mm, sample
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.real_exams import RealExam
from prostate_qc.simulation.scene import Scene
from prostate_qc.training.cases import Case

SMOOTHING_MM = 4.0  # finer detail in a field that was read from a sound scan is mostly the network's error
log = logging.getLogger(__name__)


def anatomies_of_exams(
    exams: Iterable[RealExam], models: Models, named: Callable[[str], str]
) -> list[Anatomy]:
    """Pair each exam's T2 with its unwarped DWI. One that `models` cannot be sure of is passed over."""
    anatomies = []
    for number, exam in enumerate(exams, 1):
        try:
            anatomies.append(replace(_unwarped(exam, models), patient=named(exam.patient)))
        except UnusableImage as why:
            log.warning("Exam %d is not learned from. %s", number, why)
    if not anatomies:
        raise ProstateQCError("None of the exams can be learned from.")
    return anatomies


def anatomies_without_t2(cases: Sequence[Case]) -> Iterator[Anatomy]:
    """Make use of patients who have several b-values and no T2: their lowest b-value stands in for one."""
    with_t2 = {case.patient for case in cases if case.contrast == "t2"}
    for patient in sorted({case.patient for case in cases} - with_t2):
        by_b = {case.b_value: case for case in cases if case.patient == patient and case.b_value is not None}
        if by_b and max(by_b) - min(by_b) >= LEAST_B_RANGE:
            anatomy = by_b[min(by_b)].anatomy()
            images = {b: read_volume(case.image).resampled(anatomy.grid) for b, case in by_b.items()}
            yield _with_fat(anatomy).with_diffusion(
                {b: torch.from_numpy(v.voxels) for b, v in images.items()}
            )


def _unwarped(exam: RealExam, models: Models) -> Anatomy:
    if max(exam.dwi.acquired) - min(exam.dwi.acquired) < LEAST_B_RANGE:
        raise UnusableImage("no_dwi", f"It has no two b-values {LEAST_B_RANGE:g} apart.")
    if not exam.dwi.is_one_acquisition:
        raise UnusableImage("no_dwi", "Its b-values were scanned one after another.")
    gland = models.find_gland(exam.t2)
    anatomy = Anatomy.of(exam.patient, exam.t2, gland, is_t2=True)
    grid, dwi_grid = anatomy.grid, exam.low.grid
    readings = [
        models.measure(prepare_pair(exam.t2, alone), gland) for alone in exam.dwi.each_alone().values()
    ]
    lowest = readings[0][0]
    if not is_matched(lowest) or (lowest.displacement.local_p95_mm or 0) >= DEFAULT_LIMITS.severe_mm:
        raise UnusableImage("severe_distortion", "Its DWI is too distorted to be unwarped.")
    fields = [maps.displacement.resampled(grid, extend=True).voxels for _, maps in readings]
    mean = torch.from_numpy(np.mean([fields[0], *fields], 0) @ grid.axes).float()  # the lowest b counts twice
    field_mm = blur(mean.movedim(-1, 0), SMOOTHING_MM / grid.spacing_mm)
    axis = exam.phase_direction.axis
    stretch = 1 + torch.gradient(field_mm[axis], spacing=float(grid.spacing_mm[axis]), dim=2 - axis)[0]
    at_mm = offsets_mm(grid) + field_mm.movedim(0, -1)

    def pulled_back(image: Volume) -> Tensor:
        return sample(torch.from_numpy(image.voxels)[None], dwi_grid, grid, at_mm, extend=True)[0] * stretch

    return anatomy.with_diffusion({b: pulled_back(image) for b, image in exam.dwi.acquired.items()})


def _with_fat(anatomy: Anatomy) -> Anatomy:
    """Brighten most of what is dark round the gland: a DWI suppresses fat, and a T2 does not."""
    maps = anatomy.maps.clone()
    image, gland = maps[0], maps[2]
    scene = Scene(anatomy.grid, gland, np.random.default_rng(0))
    dark = ((0.45 - image) / 0.15).clamp(0, 1) * (1 - 3 * gland).clamp(min=0)
    maps[0] = torch.lerp(image, 1.7 + 0.2 * scene.noise(6), dark * (1 + 2 * scene.noise(22)).clamp(0, 1))
    return replace(anatomy, maps=maps)
