"""The pelvis round the gland: how evenly the coils light it, and the gas in the rectum."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.t2.view import View

SIDE_MM, COUNT = 150.0, 100
FAT_PERCENTILE = 90  # of any large part of the pelvis
NEAR_THE_RECTUM = 1.7  # times brighter: 24 scans with an endorectal coil read from 1.9, 37 without up to 1.5
FRONT_IS_DARKER = 1.25  # the median of sound scans: bone and muscle lie there, and the coil is farther off
GAS_OF_GLAND, GAS_OF_MUSCLE = 0.26, 0.85  # gas is darker than both; stool is about as bright as muscle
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
    """All the gas behind the gland, and the middle of its largest pocket."""

    volume_ml: float
    point_mm: Array | None


class Surroundings:
    """A square of the pelvis, centred on the gland, in pixels of 1.5 mm. The gland's signal is 1."""

    def __init__(self, view: View) -> None:
        self._view, self._grid = view, view.box(SIDE_MM, COUNT)
        image = view.image
        block_x, block_y, _ = np.maximum(self._grid.spacing_mm // image.grid.spacing_mm, 1).astype(int)
        affine = image.affine @ np.array(
            [
                [block_x, 0, 0, (block_x - 1) / 2],
                [0, block_y, 0, (block_y - 1) / 2],
                [0, 0, 1, 0],
                [0, 0, 0, 1],
            ]
        )
        depth, height, width = image.grid.shape
        rows, columns = max(height // block_y, 1), max(width // block_x, 1)
        coarse = np.mean(
            [
                image.voxels[:, y::block_y, x::block_x][:, :rows, :columns]
                for y in range(min(block_y, height))
                for x in range(min(block_x, width))
            ],
            0,
        )
        self._voxels = Volume(coarse / view.signal, affine).resampled(self._grid).voxels
        self._scanned = Volume(np.ones_like(coarse), affine).resampled(self._grid).voxels[depth // 2] > 0

    def _level(self, where: NDArray[np.bool_], percentile: float) -> float:
        """Give a percentile of a part of the slices through the gland; NaN if it was not scanned."""
        values = self._voxels[self._view.read][:, where & self._scanned]
        return max(float(np.percentile(values, percentile)), 1e-3) if values.size else np.nan

    @cached_property
    def has_endorectal_coil(self) -> bool:
        """Whether the signal peaks round the rectum, and falls away to both sides."""
        behind = abs(_Y_MM - 33) < 25
        edge_mm = min(52.0, float(abs(_X_MM[self._scanned]).max(initial=0)) - 8)
        sides = [self._level(behind & (way * _X_MM > edge_mm), 95) for way in (-1, 1)]
        return self._level(behind & (abs(_X_MM) < 30), 95) > NEAR_THE_RECTUM * float(np.fmax(*sides))

    def falls(self) -> dict[str, float]:
        """Say, for each side of the patient that was scanned, how many times darker it is than the other."""
        levels = {side: self._level(where, FAT_PERCENTILE) for side, where in _SIDES.items()}
        levels["front"] *= FRONT_IS_DARKER
        falls = {side: levels[_OPPOSITE[side]] / level for side, level in levels.items()}
        return {side: fall for side, fall in falls.items() if np.isfinite(fall)}

    def gas(self) -> Pocket:
        """Find what is black, at least 4 mm across, and behind the gland."""
        gland = self._view.gland.resampled(self._grid).voxels > 0.5
        back_mm = _Y_MM[gland.any(0)].max(initial=0)
        behind = (back_mm - 10 < _Y_MM) & (back_mm + BEHIND_MM > _Y_MM) & (abs(_X_MM) < BESIDE_MM)
        muscle = self._level((abs(abs(_X_MM) - 45) < 20) & (abs(_Y_MM) < 30), 20)
        darkest = float(np.fmin(GAS_OF_GLAND, GAS_OF_MUSCLE * muscle))
        is_padding = ndimage.binary_propagation(
            ~np.pad(self._scanned[1:-1, 1:-1], 1), mask=~self._voxels.any(0)
        )
        black = np.zeros_like(gland)
        black[self._view.around] = self._voxels[self._view.around] < darkest
        gas = ndimage.binary_opening(black & behind & ~is_padding & ~gland, np.ones((1, 3, 3)))
        pockets, count = ndimage.label(gas)
        if not count:
            return Pocket(0.0, None)
        largest = np.argwhere(pockets == 1 + np.bincount(pockets.ravel())[1:].argmax())
        widest = largest[largest[:, 0] == np.bincount(largest[:, 0]).argmax()]
        return Pocket(float(gas.sum()) * self._grid.voxel_ml, self._grid.to_patient(widest.mean(0)[::-1]))
