"""Findings in a sound scan that can be mistaken for distortion, pile-up or a void."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
import torch
from torch import Tensor

from prostate_qc.imaging.volume import Array
from prostate_qc.simulation.contrast import Tissue

EDGE_MM = 2.5  # over which a finding fades into its surroundings


class Finding(StrEnum):
    TUMOUR = "tumour"
    CYST = "cyst"
    CALCIFICATION = "calcification"
    TREATED = "treated gland"


# The ranges of the radius in mm, the signal on the T2 and at b = 0 (the gland's is 1), and the ADC in
# 10⁻³ mm²/s. They are set wide around the appearances that PI-RADS v2.1 describes.
_LOOKS = {
    Finding.TUMOUR: ((4, 19), (0.45, 0.85), (0.6, 1.3), (0.45, 0.95)),
    Finding.CYST: ((3, 10), (1.8, 3.0), (1.8, 3.2), (2.5, 3.1)),
    Finding.CALCIFICATION: ((2, 6), (0.1, 0.35), (0.05, 0.3), (0.6, 1.3)),
    Finding.TREATED: ((200, 200), (0.55, 0.8), (0.4, 0.75), (1.2, 1.7)),
}


@dataclass(frozen=True)
class Lookalike:
    """An ellipsoid of other tissue within the gland. Positions are mm from the gland's centre."""

    centre_mm: Array
    radii_mm: Array
    t2: float
    water: float
    adc: float
    depth: float  # how fully it replaces the tissue, whose texture otherwise shows through

    @classmethod
    def draw(cls, finding: Finding, gland_radii_mm: Array, rng: np.random.Generator) -> Self:
        """Draw one finding, anywhere from the middle of the gland to its capsule."""
        radius_mm, t2, water, adc = (rng.uniform(*limits) for limits in _LOOKS[finding])
        direction = rng.normal(size=3) * [1, 1, 0.5]
        centre_mm = direction / np.linalg.norm(direction) * gland_radii_mm * rng.uniform(0.2, 0.9)
        depth = rng.uniform(0.5, 0.8) if finding is Finding.TREATED else rng.uniform(0.8, 1)
        return cls(centre_mm, radius_mm * rng.uniform(0.75, 1.25, 3), t2, water, adc, depth)

    def share(self, points_mm: Tensor, gland: Tensor) -> Tensor:
        """Give the share of each voxel that the finding takes. `points_mm` is (z, y, x, 3)."""
        offsets = (points_mm - points_mm.new_tensor(self.centre_mm)) / points_mm.new_tensor(self.radii_mm)
        inward_mm = (1 - offsets.norm(dim=-1)) * float(self.radii_mm.min())
        return self.depth * (0.5 + inward_mm / EDGE_MM).clamp(0, 1) * (1.5 * gland).clamp(max=1)

    def on_t2(self, image: Tensor, share: Tensor) -> Tensor:
        """Draw the finding into a T2."""
        return torch.lerp(image, torch.tensor(self.t2), share)

    def in_tissue(self, tissue: Tissue, share: Tensor) -> Tissue:
        """Draw the finding into the tissue that a DWI shows."""
        water = torch.lerp(tissue.water, torch.tensor(self.water), share)
        return Tissue(water, tissue.fat, torch.lerp(tissue.adc, torch.tensor(self.adc), share))
