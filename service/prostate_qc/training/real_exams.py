"""Real T2 and DWI pairs, and the same DWI under a known, simulated warp."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.pair import prepare_t2, upright
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import PhaseAxis, Purpose
from prostate_qc.training.fields import Field, distort, draw_field
from prostate_qc.training.scene import Scene
from prostate_qc.training.simulator import Warp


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
        return int(self.dwi.phase_axis is PhaseAxis.COL)

    def warped(self, gland: Volume, warp: Warp, rng: np.random.Generator) -> tuple[Diffusion, Field]:
        """The DWI with one more warp on top of its own, unknown one; and that warp, on the DWI's grid."""
        grid = self.low.grid
        scene = Scene(grid, torch.from_numpy(gland.resampled(grid).voxels), rng)
        field = draw_field(scene, warp.family, warp.size_mm, warp.bulk_mm)
        acquired = {b: distort(volume, field, self.phase_index) for b, volume in self.dwi.acquired.items()}
        return replace(self.dwi, acquired=acquired), field


def real_exam(patient: str, t2: Volume, dwi: Diffusion) -> RealExam:
    low, order = upright(dwi.acquired[min(dwi.acquired)])
    axis = list(PhaseAxis)[order.index(int(dwi.phase_axis is PhaseAxis.COL))]
    acquired = {b: volume.resampled(low.grid) for b, volume in dwi.acquired.items()}
    return RealExam(patient, prepare_t2(t2), Diffusion(acquired, phase_axis=axis))
