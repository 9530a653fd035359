"""The images of a diffusion scan that its field is read from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from prostate_qc.imaging.contrast import Contrast
from prostate_qc.imaging.diffusion import ADC, LOW_B, b_name
from prostate_qc.imaging.pair import DWI_PIXEL_MM, Pair
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.measure.sampling import antialiased

MOST_B_VALUES = 4  # each costs a pass of the network; of more, an even choice is read
REACH_MM = 30.0  # beyond the box round the gland: as far as a shift and a warp together take its tissue


@dataclass(frozen=True)
class DwiImage:
    """`channels` is (2, z, y, x) on `grid`: the signal, and 1 where it was acquired."""

    name: str
    contrast: Contrast
    channels: Tensor
    grid: Grid

    @classmethod
    def near(cls, box: Grid, name: str, contrast: Contrast, volume: Volume, device: torch.device) -> Self:
        """Cut out the part of a volume from which `box` may draw."""
        spacing_mm = np.array([DWI_PIXEL_MM, DWI_PIXEL_MM, box.spacing_mm[2]])
        voxels, grid = antialiased(volume, box, spacing_mm, device, REACH_MM)
        return cls(name, contrast, torch.stack([voxels, torch.ones_like(voxels)]), grid)


def images_of(pair: Pair, box: Grid, device: torch.device) -> list[DwiImage]:
    """List the leading image of an identified pair, then its other b-values and its ADC map.

    Calculated images hold nothing new, so they are read only in place of acquired ones.
    """
    assert pair.contrast
    dwi = pair.images()
    named = dwi.named()
    b_values = sorted(dwi.acquired) or sorted(dwi.calculated)[-1:]
    chosen = np.unique(np.linspace(0, len(b_values) - 1, min(len(b_values), MOST_B_VALUES)).round())
    contrasts = {ADC: Contrast.ADC} | {
        b_name(b, calculated=not dwi.acquired): Contrast.LOW_B if b <= LOW_B else Contrast.HIGH_B
        for b in (b_values[int(index)] for index in chosen)
    }
    leading = pair.images_used if pair.images_used in named else next(iter(named))
    others = [name for name in contrasts if name in named and name != leading]
    return [
        DwiImage.near(box, pair.images_used, pair.contrast, named[leading], device),
        *(DwiImage.near(box, name, contrasts[name], named[name], device) for name in others),
    ]
