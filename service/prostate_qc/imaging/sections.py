"""An assessment's volumes cut into square axial sections around the gland, ready to be shown."""

import io
from functools import cached_property

import contourpy
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Array, Grid, Volume

Pixels = NDArray[np.uint8]

SIDE_PX = 256
SMALLEST_FIELD_MM = 100.0
FIELD_WITHOUT_GLAND_MM = 160.0
MARGIN_MM = 24.0  # shows the rectum, and a DWI outline that has moved
SPARE_SLICES = 2
FULL_SCALE_MM = 10.0
SCALE_BAR_MM = 20.0

# Lightness rises from end to end, so the order survives colour blindness and a grey PACS monitor.
_HEAT_STOPS = np.array([(30, 30, 110), (120, 40, 140), (210, 70, 80), (250, 150, 30), (252, 245, 160)])
HEAT: Pixels = np.stack(
    [np.interp(np.linspace(0, 4, 256), range(5), channel) for channel in _HEAT_STOPS.T], axis=-1
).astype(np.uint8)


class Sections:
    """Sections lie on the T2's own slices, feet first, with the patient's right on the left.

    Without `maps` they show the middle of the whole T2 stack. Methods give arrays of (slice, row, column).
    """

    def __init__(self, pair: Pair, maps: Maps | None) -> None:
        self.pair = pair
        self.maps = maps
        t2 = pair.t2.grid
        low, high = np.zeros(3), np.array(t2.shape[::-1]) - 1.0
        field_mm = FIELD_WITHOUT_GLAND_MM
        if maps is not None and len(inside := np.argwhere(maps.t2_gland.voxels > 0.5)):
            index = t2.to_index(maps.t2_gland.grid.to_patient(inside[:, ::-1].astype(float)))
            low, high = index.min(axis=0), index.max(axis=0)
            field_mm = max(SMALLEST_FIELD_MM, ((high - low) * t2.spacing_mm)[:2].max() + 2 * MARGIN_MM)
        first = max(round(low[2]) - SPARE_SLICES, 0)
        last = min(round(high[2]) + SPARE_SLICES, t2.shape[0] - 1)
        self.pixel_mm = float(field_mm / SIDE_PX)
        self.grid = Grid.around(
            t2.to_patient(np.array([*(low + high)[:2], first + last]) / 2),
            t2.axes,
            np.array([self.pixel_mm, self.pixel_mm, t2.spacing_mm[2]]),
            (last - first + 1, SIDE_PX, SIDE_PX),
        )

    @cached_property
    def warp_mm(self) -> list[float | None]:
        """Each slice's 95th percentile of the local warp; None where it cuts too little of the gland."""
        if self.maps is None:
            return [None] * self.grid.shape[0]
        glands = self._gland
        warps = self.maps.local_mm.resampled(self._coarse_grid, extend=True).voxels
        least = 0.15 * glands.sum(axis=(1, 2)).max()
        return [
            float(np.percentile(warp[gland], 95)) if gland.sum() > least else None
            for warp, gland in zip(warps, glands, strict=True)
        ]

    @property
    def worst(self) -> int:
        """The slice with the largest warp, else the middle one."""
        measured = [(warp, index) for index, warp in enumerate(self.warp_mm) if warp is not None]
        return max(measured)[1] if measured else self.grid.shape[0] // 2

    def grey(self, volume: Volume, only: int | None = None) -> Pixels:
        """White stays near the gland's level, so that no urine, pile-up or coil's flare leaves it dark."""
        sample = volume.resampled(self._coarse_grid).voxels
        white = 1.2 * np.percentile(sample, 99.5)
        if self.maps is not None and self._gland.any():
            bright = np.percentile(sample[self._gland], 90)
            white = np.clip(white, 1.4 * bright, 1.9 * bright)
        return _levels(self._cut(volume, only) / max(float(white), 1e-12))

    def heat(self, volume: Volume, only: int | None = None) -> Pixels:
        """RGBA of a map from 0 to 1 that fades out towards 0."""
        levels = _levels(self._cut(volume, only))
        return np.concatenate([HEAT[levels], (0.7 * levels[..., None]).astype(np.uint8)], axis=-1)

    def warp(self, maps: Maps, only: int | None = None) -> Pixels:
        """RGBA of the local warp inside the gland, from 0 to `FULL_SCALE_MM`."""
        colours = HEAT[_levels(self._cut(maps.local_mm, only) / FULL_SCALE_MM)]
        opacity = _levels(0.85 * np.clip(4 * self._cut(maps.t2_gland, only) - 1.5, 0, 1))
        return np.concatenate([colours, opacity[..., None]], axis=-1)

    def outlines(self, gland: Volume, only: int | None = None) -> list[list[Array]]:
        """For each slice its contours, as (x, y) in pixels from the section's top left corner."""
        return [
            [np.asarray(line) + 0.5 for line in contourpy.contour_generator(z=section).lines(0.5)]
            for section in self._cut(gland, only)
        ]

    @cached_property
    def _coarse_grid(self) -> Grid:
        grid = self.grid
        shape = (grid.shape[0], SIDE_PX // 4, SIDE_PX // 4)
        return Grid.around(grid.centre_mm, grid.axes, grid.spacing_mm * (4, 4, 1), shape)

    @cached_property
    def _gland(self) -> NDArray[np.bool_]:
        assert self.maps is not None
        return self.maps.t2_gland.resampled(self._coarse_grid).voxels > 0.5

    def _cut(self, volume: Volume, only: int | None) -> Array:
        grid = self.grid
        if only is not None:
            affine = grid.affine.copy()
            affine[:3, 3] += only * affine[:3, 2]
            grid = Grid((1, SIDE_PX, SIDE_PX), affine)
        return volume.resampled(grid).voxels


def png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _levels(fraction: Array) -> Pixels:
    return (255 * np.clip(fraction, 0, 1) + 0.5).astype(np.uint8)
