"""Real T2 and DWI pairs, and the same DWI under a known, simulated warp."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.dicom.load import load_diffusion, load_volume
from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.pair import finite_upright, prepare_t2
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.warp.added_warp import distorted
from prostate_qc.plan.attempts import plan_study
from prostate_qc.results import PhaseDirection, Purpose
from prostate_qc.simulation.fields import Field, draw_field
from prostate_qc.simulation.scene import Scene
from prostate_qc.simulation.simulator import Warp


@dataclass(frozen=True)
class RealExam:
    """`t2` is prepared, and `dwi` holds the acquired b-values and the ADC map, upright and on one grid."""

    patient: str
    t2: Volume
    dwi: Diffusion

    @property
    def low(self) -> Volume:
        return self.dwi.acquired[min(self.dwi.acquired)]

    @property
    def phase_direction(self) -> PhaseDirection:
        assert self.dwi.phase_direction
        return self.dwi.phase_direction

    def warped(self, gland: Volume, warp: Warp, rng: np.random.Generator) -> tuple[Diffusion, Field]:
        """Give the DWI with one more warp on top of its own, unknown one; and that warp, on its grid."""
        grid = self.low.grid
        scene = Scene(grid, torch.from_numpy(gland.resampled(grid).voxels), rng)
        field = draw_field(scene, warp.family, warp.size_mm, warp.bulk_mm)
        left = torch.ones(grid.shape) * field.signal * (1 - field.gas)
        shift_mm, signal = (Volume(each.numpy(), grid.affine) for each in (field.shift_mm, left))
        return distorted(self.dwi, shift_mm, self.phase_direction, signal), field


def read_exams(root: Path) -> list[RealExam]:
    """Read all the exams that `each_exam` finds."""
    return list(each_exam(root))


def each_exam(root: Path) -> Iterator[RealExam]:
    """Read, of each study under `root`, the first attempt with a T2, b-values and a named phase axis."""
    folder, is_empty = read_folder(files_under(root)), True
    for plan in map(plan_study, folder.studies):
        for attempt in plan.attempts:
            if attempt.t2 and attempt.images.acquired and attempt.purpose is Purpose.ADC:
                dwi = load_diffusion(attempt.images, folder.read)
                if dwi.phase_direction:
                    t2 = prepare_t2(load_volume(attempt.t2.stack, folder.read))
                    is_empty = False
                    yield RealExam(plan.first.patient_id, t2, _upright(dwi))
                    break
    if is_empty:
        raise ProstateQCError(f"{root} holds no exam with a T2 and a DWI that names its phase axis.")


def each_t2(root: Path) -> Iterator[tuple[str, Volume]]:
    """Read the first axial T2 of each study under `root`, prepared, with its patient."""
    folder = read_folder(files_under(root))
    for plan in map(plan_study, folder.studies):
        if plan.t2s:
            yield plan.first.patient_id, prepare_t2(load_volume(plan.t2s[0].stack, folder.read))


def _upright(dwi: Diffusion) -> Diffusion:
    grid = finite_upright(dwi.acquired[min(dwi.acquired)]).grid
    measured = Diffusion(dwi.acquired, {}, dwi.adc, None, dwi.phase_direction, dwi.is_one_acquisition)
    return measured.each(lambda volume: volume.resampled(grid))
