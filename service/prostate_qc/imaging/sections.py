"""A scan's volumes cut into square sections around the gland, ready to be shown."""

import io
from collections.abc import Callable
from functools import cached_property

import contourpy
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prostate_qc.imaging.gallery import Gallery, Titled
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.volume import Array, Grid, Volume

Pixels = NDArray[np.uint8]
# The console's number of an image, from its name and its distance in mm above the middle of its stack.
Numbering = Callable[[str, float], int | None]

SIDE_PX = 320
SMALLEST_FIELD_MM = 90.0
WIDE_FIELD_MM = 150.0  # from hip to hip, where ghosts, wrap and a dead coil show
MARGIN_MM = 22.0  # shows the rectum, and a DWI outline that has moved
MOST_SLICES = 48  # of a 3D T2; a stack of 2D slices has fewer
WORTH_SHOWING = 0.5  # of the gland's widest section; the tips of the apex and the base have less
FULL_SCALE_MM = 10.0
SCALE_BAR_MM = 20.0

# Lightness rises from end to end, so the order survives colour blindness and a grey PACS monitor.
_HEAT_STOPS = np.array([(30, 30, 110), (120, 40, 140), (210, 70, 80), (250, 150, 30), (252, 245, 160)])
HEAT: Pixels = np.stack(
    [np.interp(np.linspace(0, 4, 256), range(5), channel) for channel in _HEAT_STOPS.T], axis=-1
).astype(np.uint8)


class Sections:
    """Axial sections on the T2's own slices, feet first, with the patient's right on the left.

    They are centred on the gland or, without its outline, on the stack. `close_field_mm` is the width that
    shows the gland well. Methods give arrays of (slice, row, column), on another `grid` if one is given.
    """

    def __init__(self, gallery: Gallery) -> None:
        self.gallery = gallery
        t2, gland = gallery.t2.volume.grid, gallery.gland
        low, high = np.zeros(3), np.array(t2.shape[::-1]) - 1.0
        self.close_field_mm = WIDE_FIELD_MM
        if gland is not None and len(inside := np.argwhere(gland.voxels > 0.5)):
            index = t2.to_index(gland.grid.to_patient(inside[:, ::-1].astype(float)))
            low, high = index.min(axis=0), index.max(axis=0)
            width_mm = float(((high - low) * t2.spacing_mm)[:2].max())
            self.close_field_mm = max(SMALLEST_FIELD_MM, width_mm + 2 * MARGIN_MM)
        middle = (low + high) / 2
        self.centre_mm = t2.to_patient(middle)
        count = min(t2.shape[0], MOST_SLICES)
        first = np.clip(round(middle[2]) - count // 2, 0, t2.shape[0] - count)
        self.pixel_mm = max(WIDE_FIELD_MM, self.close_field_mm) / SIDE_PX
        self.grid = Grid.around(
            t2.to_patient(np.array([*middle[:2], first + (count - 1) / 2])),
            t2.axes,
            np.array([self.pixel_mm, self.pixel_mm, t2.spacing_mm[2]]),
            (count, SIDE_PX, SIDE_PX),
        )

    @cached_property
    def warp_mm(self) -> list[float | None]:
        """Each slice's 95th percentile of the local warp; None where it cuts too little of the gland."""
        if (maps := self.gallery.maps) is None:
            return [None] * self.grid.shape[0]
        warps = maps.local_mm.resampled(self._coarse_grid, extend=True).voxels
        least = 0.15 * self._areas.max()
        return [
            float(np.percentile(warp[gland], 95)) if gland.sum() > least else None
            for warp, gland in zip(warps, self._gland, strict=True)
        ]

    @cached_property
    def worst(self) -> int:
        """The most warped of the slices that show a good part of the gland, else the gland's middle."""
        is_wide = self._areas >= WORTH_SHOWING * self._areas.max()
        measured = [(mm, index) for index, mm in enumerate(self.warp_mm) if mm is not None and is_wide[index]]
        return max(measured)[1] if measured else self.nearest(self.centre_mm)

    def nearest(self, point_mm: Array) -> int:
        """Find the slice nearest to a point."""
        return int(np.clip(np.rint(self.grid.to_index(point_mm)[2]), 0, self.grid.shape[0] - 1))

    def middle_mm(self, index: int) -> Array:
        """Give the centre of a slice."""
        return self.grid.to_patient(np.array([(SIDE_PX - 1) / 2, (SIDE_PX - 1) / 2, index]))

    def grey(self, volume: Volume, grid: Grid | None = None) -> Pixels:
        """Show the volume's own nearest slices, since blending two would hide what is wrong with one."""
        return _levels(_flat(_own_slices(volume, grid or self.grid)) / self._white(volume))

    def heat(self, volume: Volume, grid: Grid | None = None) -> Pixels:
        """Colour a map from 0 to 1 as RGBA that fades out towards 0."""
        levels = _levels(self._cut(volume, grid))
        return np.concatenate([HEAT[levels], (0.7 * levels[..., None]).astype(np.uint8)], axis=-1)

    def warp(self, maps: Maps, grid: Grid | None = None) -> Pixels:
        """Colour the local warp inside the gland as RGBA, from 0 to `FULL_SCALE_MM`."""
        colours = HEAT[_levels(self._cut(maps.local_mm, grid) / FULL_SCALE_MM)]
        opacity = _levels(0.85 * np.clip(4 * self._cut(maps.t2_gland, grid) - 1.5, 0, 1))
        return np.concatenate([colours, opacity[..., None]], axis=-1)

    def outlines(self, gland: Volume | None, grid: Grid | None = None) -> list[list[Array]]:
        """List each slice's contours, as (x, y) in pixels from the section's top left corner."""
        if gland is None:
            return [[]] * (grid or self.grid).shape[0]
        return [
            [np.asarray(line) + 0.5 for line in contourpy.contour_generator(z=section).lines(0.5)]
            if section.max() > 0.5
            else []
            for section in self._cut(gland, grid)
        ]

    def is_jagged_sideways(self, volume: Volume) -> bool:
        """Tell whether slices differ from their neighbours by a shift sideways, more than in depth."""
        voxels = _own_slices(volume, self._coarse_grid)
        jags = np.diff(voxels, 2, axis=0)
        in_depth, sideways = (
            np.abs((jags * slope).sum(axis=(1, 2))).sum() for slope in np.gradient(voxels[1:-1], axis=(1, 2))
        )
        return bool(sideways > in_depth)

    @cached_property
    def _coarse_grid(self) -> Grid:
        grid, side = self.grid, SIDE_PX // 5
        spacing_mm = np.array([self.close_field_mm / side, self.close_field_mm / side, grid.spacing_mm[2]])
        return Grid.around(grid.centre_mm, grid.axes, spacing_mm, (grid.shape[0], side, side))

    @cached_property
    def _gland(self) -> NDArray[np.bool_]:
        gland, grid = self.gallery.gland, self._coarse_grid
        return np.zeros(grid.shape, bool) if gland is None else gland.resampled(grid).voxels > 0.5

    @cached_property
    def _areas(self) -> NDArray[np.int_]:
        return self._gland.sum(axis=(1, 2))

    def _white(self, volume: Volume) -> float:
        """White stays near the gland's level, so that no urine, pile-up or coil's flare leaves it dark."""
        sample = volume.resampled(self._coarse_grid).voxels
        white = 1.2 * np.percentile(sample, 99.5)
        if self._gland.any() and (bright := np.percentile(sample[self._gland], 90)) > white / 10:
            white = np.clip(white, 1.4 * bright, 1.9 * bright)
        return max(float(white), 1e-12)

    def _cut(self, volume: Volume, grid: Grid | None) -> Array:
        return _flat(volume.resampled(grid or self.grid).voxels)


def axial(through_mm: Array, axes: Array, field_mm: float, side_px: int) -> Grid:
    """Make the grid of one section, centred on a point."""
    return Grid.around(through_mm, axes, np.full(3, field_mm / side_px), (1, side_px, side_px))


def across(through_mm: Array, axes: Array, field_mm: float, side_px: int, *, is_coronal: bool) -> Grid:
    """Make the grid of a sagittal or coronal cut, which `Sections` gives as one slice with the head up."""
    shape = (side_px, 1, side_px) if is_coronal else (side_px, side_px, 1)
    return Grid.around(through_mm, axes, np.full(3, field_mm / side_px), shape)


def to_pixel(grid: Grid, point_mm: Array) -> Array:
    """Find a point on a section of the grid, as (x, y) in pixels from its top left corner."""
    x, y, z = grid.to_index(point_mm) + 0.5
    depth, rows, columns = grid.shape
    return np.array([y, depth - z] if columns == 1 else [x, depth - z] if rows == 1 else [x, y])


def number_at(image: Titled, point_mm: Array, numbering: Numbering | None) -> int | None:
    """Give the console's number of the image's slice that lies nearest to a point."""
    grid = image.volume.grid
    return numbering(image.name, float((point_mm - grid.centre_mm) @ grid.axes[:, 2])) if numbering else None


def png(image: Image.Image) -> bytes:
    """Encode a picture, for speed rather than size."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _own_slices(volume: Volume, grid: Grid) -> Array:
    """Resample within the slices only: each slice of `grid` takes the volume's nearest, or stays black."""
    own, (depth, rows, columns) = volume.grid, grid.shape
    middles = [[(columns - 1) / 2, (rows - 1) / 2, z] for z in range(depth)]
    heights = own.to_index(grid.to_patient(np.array(middles)))[:, 2]
    nearest = np.rint(heights).astype(int)
    affine = grid.affine.copy()
    affine[:3, 2] = grid.axes[:, 2] * own.spacing_mm[2] / (grid.axes[:, 2] @ own.axes[:, 2])
    affine[:3, 3] += (nearest[0] - heights[0]) * affine[:3, 2]
    stack = volume.resampled(Grid((nearest[-1] - nearest[0] + 1, rows, columns), affine))
    return stack.voxels[nearest - nearest[0]]


def _flat(voxels: Array) -> Array:
    return voxels[::-1].reshape(1, len(voxels), -1) if 1 in voxels.shape[1:] else voxels


def _levels(fraction: Array) -> Pixels:
    return (255 * np.clip(fraction, 0, 1) + 0.5).astype(np.uint8)
