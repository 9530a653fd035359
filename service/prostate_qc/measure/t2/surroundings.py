"""The pelvis round the gland: how evenly the coils light it, and what is black in it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from prostate_qc.imaging.volume import Array
from prostate_qc.measure.t2.patches import patch_of
from prostate_qc.measure.t2.view import View

SIDE_MM, COUNT = 150.0, 100
FAT_PERCENTILE = 90  # of any large part of the pelvis
NEAR_THE_RECTUM = 1.7  # times brighter: 24 scans with an endorectal coil read from 1.9, 37 without up to 1.5
FRONT_IS_DARKER = 1.25  # the median of sound scans: bone and muscle lie there, and the coil is farther off
# Gas and voids are darker than muscle, and than these shares of the gland. Stool mostly is not.
BLACK_OF_MUSCLE, GAS_OF_GLAND, VOID_OF_GLAND = 0.85, 0.26, 0.22
BEHIND_MM, BESIDE_MM = 40.0, 30.0  # gas farther from the gland hardly bends the field in it
_Y_MM, _X_MM = (np.indices((COUNT, COUNT)) - (COUNT - 1) / 2) * SIDE_MM / COUNT
_SIDES = {
    "front": (abs(_Y_MM + 35) < 20) & (abs(_X_MM) < 60),
    "back": (abs(_Y_MM - 35) < 20) & (abs(_X_MM) < 60),
    "right": (abs(_X_MM + 45) < 25) & (abs(_Y_MM) < 55),
    "left": (abs(_X_MM - 45) < 25) & (abs(_Y_MM) < 55),
}
_OPPOSITE = {"front": "back", "back": "front", "right": "left", "left": "right"}


class Pocket(NamedTuple):
    """All that was found, and the middle of its largest piece."""

    volume_ml: float
    point_mm: Array | None


class Surroundings:
    """A square of the pelvis, centred on the gland, in pixels of 1.5 mm. The gland's signal is 1."""

    def __init__(self, view: View) -> None:
        self._view, self._grid = view, view.box(SIDE_MM, COUNT)
        grid, centre = view.image.grid, view.centre[:2]
        x, y = _X_MM / grid.spacing_mm[0] + centre[0], _Y_MM / grid.spacing_mm[1] + centre[1]
        self._scanned = (x >= 0) & (x <= grid.shape[2] - 1) & (y >= 0) & (y <= grid.shape[1] - 1)
        self._voxels = np.zeros(self._grid.shape, np.float32)
        for z in view.around:
            square = patch_of(view.image.voxels[z], centre, grid.spacing_mm[:2], SIDE_MM, COUNT)
            self._voxels[z] = square * self._scanned / view.signal

    def _level(self, where: NDArray[np.bool_], percentile: float) -> float:
        """Give a percentile of a part of the slices through the gland; NaN if it was not scanned."""
        values = self._voxels[self._view.read][:, where & self._scanned]
        return max(float(np.percentile(values, percentile)), 1e-3) if values.size else np.nan

    @cached_property
    def has_endorectal_coil(self) -> bool:
        """Whether the signal peaks round the rectum, and falls away to both sides."""
        behind = abs(_Y_MM - 33) < 25
        edge_mm = min(52.0, float(abs(_X_MM[self._scanned]).max(initial=0)) - 8)
        right, left = (self._level(behind & (way * _X_MM > edge_mm), 95) for way in (-1, 1))
        return self._level(behind & (abs(_X_MM) < 30), 95) > NEAR_THE_RECTUM * float(np.fmax(right, left))

    def falls(self) -> dict[str, float]:
        """Say, for each side of the patient that was scanned, how many times darker it is than the other."""
        levels = {side: self._level(where, FAT_PERCENTILE) for side, where in _SIDES.items()}
        levels["front"] *= FRONT_IS_DARKER
        falls = {side: levels[_OPPOSITE[side]] / level for side, level in levels.items()}
        return {side: fall for side, fall in falls.items() if np.isfinite(fall)}

    def gas(self) -> Pocket:
        """Find what is black and behind the gland."""
        back_mm = _Y_MM[self._gland.any(0)].max(initial=0)
        behind = (back_mm - 10 < _Y_MM) & (back_mm + BEHIND_MM > _Y_MM) & (abs(_X_MM) < BESIDE_MM)
        edge = ~np.pad(self._scanned[1:-1, 1:-1], 1)
        is_padding = ndimage.binary_propagation(edge, mask=~self._voxels.any(0))
        return self._pocket(self._black(GAS_OF_GLAND) & behind & ~is_padding & ~self._gland)

    def void(self) -> Pocket:
        """Find what is black and in the gland, or in a bite that was taken out of its outline."""
        rows, columns = (_between(self._gland, axis) for axis in (1, 2))
        return self._pocket(self._black(VOID_OF_GLAND) & (rows | columns))

    @cached_property
    def _gland(self) -> NDArray[np.bool_]:
        return self._view.gland.resampled(self._grid).voxels > 0.5

    def _black(self, of_gland: float) -> NDArray[np.bool_]:
        """Mark what is darker than muscle and than this share of the gland, on the slices round the gland."""
        muscle = self._level((abs(abs(_X_MM) - 45) < 20) & (abs(_Y_MM) < 30), 20)
        black, around = np.zeros(self._grid.shape, bool), self._view.around
        black[around] = self._voxels[around] < np.fmin(of_gland, BLACK_OF_MUSCLE * muscle)
        return black

    def _pocket(self, marked: NDArray[np.bool_]) -> Pocket:
        """Measure what is at least 4 mm across."""
        wide = ndimage.binary_opening(marked, np.ones((1, 3, 3)))
        pockets, count = ndimage.label(wide)
        if not count:
            return Pocket(0.0, None)
        largest = np.argwhere(pockets == 1 + np.bincount(pockets.ravel())[1:].argmax())
        widest = largest[largest[:, 0] == np.bincount(largest[:, 0]).argmax()]
        return Pocket(float(wide.sum()) * self._grid.voxel_ml, self._grid.to_patient(widest.mean(0)[::-1]))


def _between(mask: NDArray[np.bool_], axis: int) -> NDArray[np.bool_]:
    """Mark what has some of the mask on both sides of it along an axis."""
    behind = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
    return np.logical_or.accumulate(mask, axis) & behind
