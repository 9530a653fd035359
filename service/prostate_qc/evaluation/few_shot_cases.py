"""The tasks that a prototypical network is measured on, preprocessed and outlined as the service does it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prostate_qc.dicom.folder import files_under
from prostate_qc.errors import ProstateQCError, UnusableImage
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.pair import prepare_pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.bundle import SEGMENTER, checksum
from prostate_qc.measure.models import Models
from prostate_qc.measure.protonet.embedder import crop_around, cropped
from prostate_qc.measure.protonet.network import Architecture
from prostate_qc.simulation.fields import Family, draw_field
from prostate_qc.simulation.real_exams import read_exams
from prostate_qc.simulation.simulator import Exam, Warp
from prostate_qc.training.cases import Case
from prostate_qc.training.protonet_cases import FAULTS, Samples, acquire, draw_warp
from prostate_qc.training.protonet_recipe import run_file

PROTOCOLS = ((50.0, 1400.0), (50.0, 800.0), (50.0, 2000.0))  # from the second, b = 1400 is calculated
PER_POSE = (False,) * 4 + (
    True,
) * 3  # two acceptable, two severe, and three with the next of the other faults
POSE_TRIES = 5


@dataclass(frozen=True)
class FewShotTask:
    name: str
    samples: Samples
    worse: NDArray[np.bool_]
    is_distortion: bool = True


def few_shot_tasks(
    cases: Sequence[Case], design: Architecture, poses: int, exams: Path | None, bundle: Path, work: Path
) -> list[FewShotTask]:
    """From `poses` of each T2 in `cases`, and the real `exams`. The bundle's segmenter outlines them."""
    t2s = [case for case in cases if case.contrast == "t2"]
    count = poses * len(t2s)

    def cached(name: str, size: int, series: Iterator[Samples], source: object = t2s) -> Samples:
        made_from = source, size, design.spacing_mm, design.shape, checksum(bundle, SEGMENTER)
        return Samples.cached(run_file(work, name, made_from), size, series)

    synthesised = cached("synthesised", count * len(PER_POSE), _synthesised(t2s, design, bundle))
    distortion = synthesised[synthesised.fault.numpy() == 0]
    quality = synthesised[
        np.arange(len(synthesised.b)) % len(PER_POSE) != 1
    ]  # a quarter of the poor are warped
    control = cached("control", 2 * count, _mismatched(t2s, design))
    tasks = [
        FewShotTask("Distortion", distortion, distortion.severe),
        FewShotTask("Overall quality", quality, quality.poor, is_distortion=False),
        FewShotTask("Control: T2 warped", control, control.severe),
    ]
    if exams:
        real = cached("real", 2 * count, _real(exams, design, bundle), files_under(exams))
        tasks.insert(1, FewShotTask("Distortion, real DWI", real, real.severe))
    return tasks


def _sample(
    t2: Volume, dwi: Diffusion, gland: Volume, design: Architecture, warp: Warp, patient: int, fault: int = 0
) -> Samples:
    pair = prepare_pair(t2, dwi)
    images = cropped(pair.t2, pair.high, gland, crop_around(gland, pair.t2, design))
    return Samples.one(images, pair.high_b, warp.size_mm, patient, fault)


def _poses(cases: Sequence[Case], rng: np.random.Generator) -> Iterator[tuple[int, Exam]]:
    patients = [case.patient for case in cases]
    for anatomy in cycle(case.anatomy() for case in cases):
        yield patients.index(anatomy.patient), Exam(anatomy, rng, Warp(Family.UNIFORM, 0))


def _synthesised(cases: Sequence[Case], design: Architecture, bundle: Path) -> Iterator[Samples]:
    """A T2 in which no gland is found would get no embedding in the service, and is passed over here."""
    rng, models, misses = np.random.default_rng(2), Models(bundle), 0
    faults = cycle(range(1, len(FAULTS) + 1))
    for patient, posed in _poses(cases, rng):
        if (misses := misses + 1) > POSE_TRIES * len(cases):
            raise ProstateQCError("The bundle's segmenter finds no gland in these cases.")
        with suppress(UnusableImage):
            gland, misses = models.find_gland(posed.t2), 0
            for turn, is_spoiled in enumerate(PER_POSE):
                fault = next(faults) if is_spoiled else 0
                exam = posed.again(rng, draw_warp(rng, severe=turn in (1, 3)))
                t2, dwi = acquire(exam, PROTOCOLS[rng.integers(len(PROTOCOLS))], fault)
                yield _sample(t2, Diffusion(dwi), gland, design, exam.warp, patient, fault)


def _mismatched(cases: Sequence[Case], design: Architecture) -> Iterator[Samples]:
    """The warp is put on the T2 and its true mask, without pile-up: only mismatch tells the classes apart."""
    rng = np.random.default_rng(3)
    for patient, exam in _poses(cases, rng):
        dwi = Diffusion(acquire(exam, PROTOCOLS[0], 0)[1])
        for severe in (False, True):
            warp, points = draw_warp(rng, severe=severe), exam.points_mm.clone()
            points[..., exam.phase_direction.axis] += draw_field(
                exam.scene, warp.family, warp.size_mm
            ).shift_mm
            maps = exam.look(points)
            yield _sample(
                exam.t2_of(maps), dwi, Volume(maps[2].numpy(), exam.grid.affine), design, warp, patient
            )


def _real(folder: Path, design: Architecture, bundle: Path) -> Iterator[Samples]:
    rng, models = np.random.default_rng(4), Models(bundle)
    exams = [(exam, models.find_gland(exam.t2)) for exam in read_exams(folder)]
    patients = [exam.patient for exam, _ in exams]
    for exam, gland in cycle(exams):
        for severe in (False, True):
            warp = draw_warp(rng, severe=severe)
            dwi = exam.warped(gland, warp, rng)[0]
            yield _sample(exam.t2, dwi, gland, design, warp, patients.index(exam.patient))
