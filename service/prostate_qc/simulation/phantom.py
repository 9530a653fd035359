"""A procedural pelvis as a scanner would show it, so that demos, tests and training need no patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_qc.imaging.pair import smoothed_for
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.simulation.phantom_anatomy import LATTICE, Anatomy

FULL_SIGNAL = 1000.0
T2_NOISE = 0.022 * FULL_SIGNAL
DWI_NOISE = 0.008 * FULL_SIGNAL


@dataclass(frozen=True)
class PhantomScan:
    """Volumes on one grid. `dwi` is keyed by b-value; `gland` and `rectum` are shares of each voxel."""

    t2: Volume
    dwi: dict[float, Volume]
    gland: Volume
    rectum: Volume


class Pelvis:
    """One seeded patient, with the gland centred near the LPS origin.

    `gland_ml` is met within about a tenth. None draws 25 to 90 ml, and 0 is a pelvis after prostatectomy.
    """

    def __init__(self, seed: int, gland_ml: float | None = None) -> None:
        anatomy = Anatomy(seed, gland_ml)
        self.seed = seed
        self.rectum_mm = anatomy.rectum_mm
        self._maps = anatomy.maps

    def scan(self, grid: Grid, b_values: Sequence[float] = (), *, noise: float = 1.0) -> PhantomScan:
        """Undistorted images on `grid`. `noise` scales the usual Rician noise."""
        rng = np.random.default_rng([self.seed, *grid.shape])
        t2, b0, weighted_adc, gland, rectum = self._maps

        def sampled(voxels: Array) -> Volume:
            return smoothed_for(Volume(voxels, LATTICE.affine), grid.spacing_mm).resampled(grid, extend=True)

        dwi = {}
        if b_values:
            signal = sampled(b0).voxels
            adc = sampled(weighted_adc).voxels / np.maximum(signal, 1e-6)
            for b in b_values:
                decayed = Volume(FULL_SIGNAL * signal * np.exp(-float(b) / 1000 * adc), grid.affine)
                dwi[float(b)] = with_noise(decayed, noise * DWI_NOISE, rng)
        t2_image = with_noise(sampled(FULL_SIGNAL * t2), noise * T2_NOISE, rng)
        return PhantomScan(t2_image, dwi, sampled(gland), sampled(rectum))


def with_noise(volume: Volume, deviation: float, rng: np.random.Generator) -> Volume:
    """The magnitude of the signal plus complex Gaussian noise."""
    if not deviation:
        return volume
    real, imaginary = deviation * rng.standard_normal((2, *volume.voxels.shape), np.float32)
    return Volume(np.sqrt((volume.voxels + real) ** 2 + imaginary**2), volume.affine)
