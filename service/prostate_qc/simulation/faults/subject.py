"""A sound exam that a fault or a look-alike is laid over, and the few operations that they share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from prostate_qc.imaging.adc import fitted_adc
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.volume import Array, Grid, Volume

Rng = np.random.Generator
OWN_NOISE = 0.015  # of the gland's signal at the lowest b-value: that of the 3 T scans of PROSTATEx
REFERENCE_PIXEL_MM = 2.0  # noise is stated for a pixel of this size, so that it means the same on any grid
ADC_SCALE = 1e6  # consoles store the ADC in 10⁻⁶ mm²/s


@dataclass(frozen=True, eq=False)
class Subject:
    """Upright volumes in one patient space. The DWI has two or more acquired b-values, all on one grid."""

    t2: Volume
    gland: Volume
    dwi: Diffusion

    @property
    def low(self) -> Volume:
        return self.dwi.acquired[min(self.dwi.acquired)]

    @property
    def phase_axis(self) -> int:
        """0 for x and 1 for y, which is also taken where the scan does not say."""
        return self.dwi.phase_direction.axis if self.dwi.phase_direction else 1

    @cached_property
    def inside(self) -> np.ndarray:
        """The gland on the DWI's grid."""
        return self.gland.resampled(self.low.grid).voxels > 0.5

    @cached_property
    def level(self) -> float:
        """The gland's signal at the lowest b-value."""
        return float(np.median(self.low.voxels[self.inside]))

    @cached_property
    def _points_mm(self) -> Array:
        return self.gland.grid.to_patient(np.argwhere(self.gland.voxels > 0.5)[:, ::-1].astype(float))

    @cached_property
    def centre_mm(self) -> Array:
        return self._points_mm.mean(axis=0)

    @cached_property
    def radii_mm(self) -> Array:
        """Those of an ellipsoid like the gland, along the T2's x, y and z."""
        return np.sqrt(5) * ((self._points_mm - self.centre_mm) @ self.t2.grid.axes).std(axis=0)

    def offsets_mm(self, grid: Grid) -> list[Array]:
        """Give x, y and z from the gland's centre along a grid's own axes. They broadcast to its shape."""
        centre = grid.to_index(self.centre_mm)
        lines = np.ogrid[tuple(slice(count) for count in grid.shape)][::-1]
        return [
            ((line - at) * step).astype(np.float32)
            for line, at, step in zip(lines, centre, grid.spacing_mm, strict=True)
        ]

    def ball(self, grid: Grid, centre_mm: Array, radii_mm: Array | float) -> Array:
        """Give each voxel's share of an ellipsoid, whose centre is measured from the gland's."""
        radii = np.broadcast_to(radii_mm, 3)
        parts = zip(self.offsets_mm(grid), centre_mm, radii, strict=True)
        distance = np.sqrt(sum(((line - float(at)) / float(radius)) ** 2 for line, at, radius in parts))
        return np.clip(0.5 + (1 - distance) * float(radii.min() / grid.spacing_mm[0]), 0, 1)

    def somewhere(self, rng: Rng, reach: float = 0.4) -> Array:
        """Draw a point, measured from the gland's centre, within `reach` of its radii."""
        return rng.uniform(-reach, reach, 3) * self.radii_mm

    def noisy(self, voxels: Array, share: Array | float, rng: Rng) -> Array:
        """Add Rician noise whose deviation is a `share` of `level`, in a pixel of the reference size."""
        deviation = share * self.level * REFERENCE_PIXEL_MM / float(self.low.grid.spacing_mm[0])
        real, imaginary = deviation * rng.standard_normal((2, *voxels.shape), np.float32)
        return np.hypot(voxels + real, imaginary)

    def dimmed(self, voxels: Array, gain: Array, rng: Rng) -> Array:
        """Scale the signal, and put back the noise that was scaled away with it."""
        return self.noisy(voxels * gain, OWN_NOISE * np.sqrt(np.clip(1 - gain**2, 0, 1)), rng)

    def changed(self, change: Callable[[Array, float], Array]) -> Diffusion:
        """Replace the voxels of each acquired image by `change(voxels, b)`, and make the maps anew."""
        acquired = {
            b: Volume(change(volume.voxels, b).astype(np.float32), volume.affine)
            for b, volume in self.dwi.acquired.items()
        }
        return with_maps(replace(self.dwi, acquired=acquired))


def with_maps(dwi: Diffusion, mask_below: float = 0.0) -> Diffusion:
    """Make again, as a console would, whichever maps a scan has. They are zero where the signal is low."""
    if dwi.adc is None and not dwi.calculated:
        return dwi
    low, top_b = dwi.acquired[min(dwi.acquired)], max(dwi.acquired)
    adc, kept = fitted_adc(dwi.acquired).voxels, low.voxels > mask_below
    calculated = {
        b: Volume(dwi.acquired[top_b].voxels * np.exp(-adc * (b - top_b)) * kept, low.affine)
        for b in dwi.calculated
    }
    return replace(dwi, adc=dwi.adc and Volume(adc * ADC_SCALE * kept, low.affine), calculated=calculated)


def moved(voxels: Array, grid: Grid, by_mm: Array) -> Array:
    """Shift voxels along their grid's x, y and z."""
    return ndimage.shift(voxels, (by_mm / grid.spacing_mm)[::-1], order=1, mode="nearest")


def regridded(volume: Volume, spacing_mm: Array) -> Volume:
    """Sample a volume anew over the same extent. A larger voxel is the mean of what it covers."""
    grid = volume.grid
    variance = np.maximum(spacing_mm**2 - grid.spacing_mm**2, 0) / 12
    smooth = ndimage.gaussian_filter(volume.voxels, (np.sqrt(variance) / grid.spacing_mm)[::-1])
    width, height, depth = (int(count) for count in np.rint(grid.extent_mm / spacing_mm))
    wanted = Grid.around(grid.centre_mm, grid.axes, spacing_mm, (depth, height, width))
    return Volume(smooth, volume.affine).resampled(wanted, extend=True)
