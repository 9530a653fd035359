"""One patient's image made ready for the simulator: evened out, with rough maps of gland and bladder."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from prostate_qc.imaging.orientation import upright
from prostate_qc.imaging.pair import smoothed_for
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.sampling import blur
from prostate_qc.simulation.scene import Scene

FINEST_MM = np.array([1.0, 1.0, 2.5])  # a little finer than the networks' voxels


@dataclass(frozen=True)
class Anatomy:
    """`maps` is (4, z, y, x): the image, the coil's falloff that was divided out of it, gland, and bladder.

    The image is about 1 in the gland. Without `true_scale` the grid's spacing is only nominal. Where the
    patient's own DWI is known, two more maps follow: see `with_diffusion`.
    """

    patient: str
    is_t2: bool
    true_scale: bool
    maps: Tensor
    grid: Grid
    centre_mm: Array
    radii_mm: Array
    gland_ml: float

    @classmethod
    def of(cls, patient: str, image: Volume, mask: Volume, *, is_t2: bool, true_scale: bool = True) -> Self:
        """Prepare an image and its whole-gland mask, in any orientation."""
        image = upright(image)
        spacing = np.maximum(image.grid.spacing_mm, FINEST_MM)
        width, height, depth = (int(n) for n in np.rint(image.grid.extent_mm / spacing))
        grid = Grid.around(image.grid.centre_mm, image.grid.axes, spacing, (depth, height, width))
        voxels = torch.from_numpy(smoothed_for(image, spacing).resampled(grid).voxels).clamp(min=0)
        gland = torch.from_numpy(
            Volume((mask.voxels > 0.5).astype(np.float32), mask.affine).resampled(grid).voxels
        )
        gland = blur(gland, (0.6, 0.6, 0.3))
        scene = Scene(grid, gland, np.random.default_rng(0))

        falloff = torch.ones_like(voxels)
        if is_t2:
            falloff = blur(voxels, np.array([20, 20, 5]) / spacing)
            falloff = (falloff / falloff[scene.inside].median()).clamp(min=0.15)
        voxels = voxels / falloff
        voxels = voxels / voxels[scene.inside].median()
        bladder = _bladder(voxels, scene) if is_t2 else torch.zeros_like(voxels)
        centre = grid.to_patient(np.array(ndimage.center_of_mass(gland.numpy()))[::-1])
        maps = torch.stack([voxels, falloff, gland, bladder])
        volume_ml = float(gland.sum()) * grid.voxel_ml
        return cls(patient, is_t2, true_scale, maps, grid, centre, scene.radii_mm, volume_ml)

    @property
    def has_diffusion(self) -> bool:
        return len(self.maps) > 4

    def with_diffusion(self, acquired: dict[float, Tensor]) -> Self:
        """Add the signal at b = 0 and the ADC in 10⁻³ mm²/s, from undistorted images on `grid`.

        The two maps give back the lowest and the highest of these images exactly.
        """
        low_b, high_b = min(acquired), max(acquired)
        level = acquired[low_b][self.maps[2] > 0.5].median()
        low, high = ((acquired[b] / level).clamp(min=0.01) for b in (low_b, high_b))
        adc = ((low / high).log() * 1000 / (high_b - low_b)).clamp(0, 3.5)
        water = low * torch.exp(adc * low_b / 1000)
        return replace(self, maps=torch.cat([self.maps, torch.stack([water, adc])]))


def _bladder(t2: Tensor, scene: Scene) -> Tensor:
    """The largest bright, even region above the gland. A mistake only varies the DWI's look."""
    _, back, top = scene.radii_mm
    mean, square = blur(torch.stack([t2, t2**2]), (1.2, 1.2, 0))
    even = ((square - mean**2).clamp(min=0).sqrt() < 0.13 * mean) & (mean > 0.9) & (scene.gland < 0.1)
    likely = scene.radius((0, -0.7 * back, top + 18), (42, 42, top + 22)) < 1
    regions, count = ndimage.label(ndimage.binary_opening((even & likely).numpy(), np.ones((1, 4, 4))))
    if not count:
        return torch.zeros_like(t2)
    core = regions == 1 + np.bincount(regions.ravel())[1:].argmax()
    bright = (t2 > 0.6 * t2[torch.from_numpy(core)].median()).numpy() & (scene.gland < 0.3).numpy()
    grown = ndimage.binary_dilation(core, ndimage.generate_binary_structure(2, 1)[None], 7, bright)
    return blur(torch.from_numpy(grown).float(), (0.8, 0.8, 0.4))
