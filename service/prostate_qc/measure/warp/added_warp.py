"""A known warp added to a real scan, which must come back as the change in the field. It needs no torch.

The scan's own distortion is unknown, so this tests how a change is measured and hides any constant error.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.displace import carry, displace
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair, prepare_pair
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.warp.local_warp import LocalWarp
from prostate_qc.results import PhaseDirection, Value

WORST_SHARE = 0.2
LARGEST_MM = 30.0  # a field saturates here, as signal that is moved further is also lost
# The centre and the radius of a large pocket of gas. A nearer one folds the tissue over itself.
BEHIND_GLAND_MM, CORE_MM = (18.0, 26.0), 16.0


class Recovery(Value):
    """`added_mm` and `recovered_mm` are the local p95 of the true change and of the one that was read.

    `error_mm` is the mean error over the gland, and `worst_fifth_mm` over its most displaced fifth.
    """

    added_mm: float
    recovered_mm: float
    error_mm: float
    worst_fifth_mm: float


@dataclass(frozen=True)
class AddedWarp:
    """`pair` shows the tissue at each point of the first DWI moved by `shift_mm` along `phase_vector`."""

    pair: Pair
    shift_mm: Volume
    phase_vector: Array

    @classmethod
    def of(cls, pair: Pair, shift_mm: Volume, signal: Volume | None = None) -> Self:
        """Warp every image of a pair by a field. `signal` is the share of it that is left, where not all."""
        dwi = pair.images()
        phase = dwi.phase_direction or PhaseDirection.ANTERIOR_POSTERIOR  # the commoner of the two
        warped = prepare_pair(pair.t2, distorted(dwi, shift_mm, phase, signal), same_frame=pair.same_frame)
        return cls(warped, shift_mm, pair.dwi_axes[:, phase.axis])

    @classmethod
    def behind_gland(cls, pair: Pair, maps: Maps, size_mm: float, seed: int) -> Self:
        """Add the field of a dipole where rectal gas lies, with a local p95 of about `size_mm`."""
        rng, grid = np.random.default_rng(seed), maps.t2_gland.grid
        points_mm, inside = grid.points_mm(), maps.t2_gland.voxels > 0.5
        source_mm = points_mm[inside].mean(0) + rng.normal(0, 5, 3)
        source_mm[1] = points_mm[inside][:, 1].max() + rng.uniform(*BEHIND_GLAND_MM)
        squared = np.square(points_mm - source_mm).sum(-1) + CORE_MM**2
        dipole = (3 * (points_mm[..., 2] - source_mm[2]) ** 2 / squared - 1) / squared**1.5
        dipole -= np.median(dipole[inside])
        shift_mm = dipole * rng.choice([-1, 1]) * size_mm / np.percentile(np.abs(dipole[inside]), 95)
        return cls.of(pair, Volume(shift_mm.clip(-LARGEST_MM, LARGEST_MM).astype(np.float32), grid.affine))

    def true_change(self, before: Volume) -> Volume:
        """Give the added warp where each T2 point's tissue lay in the DWI, which the field `before` says."""
        index = self.shift_mm.grid.to_index(before.grid.points_mm() + before.voxels)
        shift_mm = ndimage.map_coordinates(
            self.shift_mm.voxels, np.moveaxis(index, -1, 0)[::-1], order=1, mode="nearest"
        )
        return Volume((shift_mm[..., None] * self.phase_vector).astype(np.float32), before.affine)

    def recovery(self, before: Maps, after: Maps) -> Recovery:
        """Compare the change from the plain pair's maps to this pair's with the warp that was added."""
        return self.recovery_in(before.t2_gland, before.displacement, after.displacement)

    def recovery_in(self, gland: Volume, before: Volume, after: Volume) -> Recovery:
        """Do the same for two fields from any method."""
        gland, truth = gland.resampled(before.grid), self.true_change(before)
        change = Volume(after.resampled(before.grid, extend=True).voxels - before.voxels, before.affine)
        added, recovered = (LocalWarp.of(each, gland, self.phase_vector).p95_mm for each in (truth, change))
        inside = gland.voxels > 0.5
        error_mm, worst_fifth_mm = field_errors_mm(change.voxels[inside], truth.voxels[inside])
        return Recovery(
            added_mm=added, recovered_mm=recovered, error_mm=error_mm, worst_fifth_mm=worst_fifth_mm
        )


def distorted(dwi: Diffusion, shift_mm: Volume, phase: PhaseDirection, signal: Volume | None) -> Diffusion:
    """Give a scan's upright images as they would be under a field. An ADC moves, but does not pile up."""
    lowest = next(iter(dwi.named().values()))

    def warped(image: Volume) -> Volume:
        grid = image.grid
        shift = shift_mm.resampled(grid, extend=True).voxels / np.float32(grid.spacing_mm[phase.axis])
        left = signal.resampled(grid, extend=True).voxels if signal else np.float32(1)
        if image is dwi.adc:
            weights = lowest.resampled(grid).voxels * left
            return Volume(carry(image.voxels, shift, phase.axis, weights), image.affine)
        return Volume(displace(image.voxels * left, shift, phase.axis), image.affine)

    return dwi.each(warped)


def field_errors_mm(found_mm: Array, true_mm: Array) -> tuple[float, float]:
    """Give the mean length of the difference of vectors (n, 3): of all, and of the most displaced fifth."""
    error = np.linalg.norm(found_mm - true_mm, axis=1)
    displaced = np.linalg.norm(true_mm - np.median(true_mm, 0), axis=1)
    return float(error.mean()), float(error[displaced >= np.quantile(displaced, 1 - WORST_SHARE)].mean())
