"""Real T2 and DWI pairs, and the same DWI under a known, simulated warp."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.dicom.load import load_diffusion, load_volume
from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.orientation import upright
from prostate_qc.imaging.pair import prepare_t2
from prostate_qc.imaging.volume import Volume
from prostate_qc.plan.attempts import plan_study
from prostate_qc.results import Purpose
from prostate_qc.simulation.fields import Field, distort, draw_field
from prostate_qc.simulation.scene import Scene
from prostate_qc.simulation.simulator import Warp


@dataclass(frozen=True)
class RealExam:
    """`t2` is prepared, and the DWI's volumes are upright on one grid."""

    patient: str
    t2: Volume
    dwi: Diffusion

    @property
    def low(self) -> Volume:
        return self.dwi.acquired[min(self.dwi.acquired)]

    @property
    def phase_index(self) -> int:
        assert self.dwi.phase_direction
        return self.dwi.phase_direction.axis

    def warped(self, gland: Volume, warp: Warp, rng: np.random.Generator) -> tuple[Diffusion, Field]:
        """The DWI with one more warp on top of its own, unknown one; and that warp, on the DWI's grid."""
        grid = self.low.grid
        scene = Scene(grid, torch.from_numpy(gland.resampled(grid).voxels), rng)
        field = draw_field(scene, warp.family, warp.size_mm, warp.bulk_mm)
        acquired = {b: distort(volume, field, self.phase_index) for b, volume in self.dwi.acquired.items()}
        return replace(self.dwi, acquired=acquired), field


def read_exams(root: Path) -> list[RealExam]:
    """Of each study under `root`, the first attempt with a T2, acquired b-values and a named phase axis."""
    folder, exams = read_folder(files_under(root)), []
    for plan in map(plan_study, folder.studies):
        for attempt in plan.attempts:
            if attempt.t2 and attempt.images.acquired and attempt.purpose is Purpose.ADC:
                dwi = load_diffusion(attempt.images, folder.read)
                if dwi.phase_direction:
                    t2 = prepare_t2(load_volume(attempt.t2.stack, folder.read))
                    exams.append(RealExam(plan.first.patient_id, t2, _upright(dwi)))
                    break
    if not exams:
        raise ProstateQCError(f"{root} holds no exam with a T2 and a DWI that names its phase axis.")
    return exams


def _upright(dwi: Diffusion) -> Diffusion:
    grid = upright(dwi.acquired[min(dwi.acquired)]).grid
    acquired = {b: volume.resampled(grid) for b, volume in dwi.acquired.items()}
    return Diffusion(acquired, phase_direction=dwi.phase_direction)
