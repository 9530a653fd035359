"""A box round the gland on a diffusion scan's own pixels, with the T2 and its outline carried into it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.results import Place

Mask = NDArray[np.bool_]
MARGIN_MM = np.array([22.0, 22.0, 5.0])  # room for the tissues round the gland, and for a shift
TYPICAL_PIXEL_MM = 1.8  # as acquired. Much finer pixels were interpolated, and are averaged in blocks
SMOOTHING_MM = 1.5  # tames the noise, and leaves most of a 10 mm lesion's contrast
EDGE_MM = 3.0  # how far the outline may be out
CORE, FRINGE = 0.8, 0.2  # of the outline blurred by `EDGE_MM`: a little under that far inside and outside it
HEART = 0.97  # of the same: about twice that far inside
BROAD_SHARE = 0.3  # of the gland's largest section. A smaller one is the tip of the base or the apex


@dataclass(frozen=True)
class Patch:
    """A connected piece of an image."""

    volume_ml: float
    place: Place


@dataclass(frozen=True, eq=False)
class Box:
    """`cut` takes `grid` out of `whole`. `gland` and `t2` are where the DWI shows that tissue."""

    whole: Grid
    cut: tuple[slice, ...]
    grid: Grid
    gland: Mask
    t2: Array

    @classmethod
    def of(cls, whole: Grid, t2: Volume, gland: Volume, displacement: Volume) -> Self:
        """Place the box. Tissue at T2 point x appears in the DWI at x + `displacement`(x)."""
        points_mm = gland.grid.to_patient(np.argwhere(gland.voxels[:, ::2, ::2] > 0.5)[:, ::-1] * [2, 2, 1])
        shown = whole.to_index(points_mm + _nearest(displacement, points_mm.T))
        margin, size = MARGIN_MM / whole.spacing_mm, np.array(whole.shape[::-1])
        first = np.clip(np.rint(shown.min(axis=0) - margin), 0, size - 1).astype(int)
        last = np.clip(np.rint(shown.max(axis=0) + margin), first, size - 1).astype(int)
        affine = whole.affine.copy()
        affine[:3, 3] = whole.to_patient(first)
        width, height, depth = (int(count) for count in last - first + 1)
        grid = Grid((depth, height, width), affine)

        indices = np.indices(grid.shape, np.float32)[::-1].reshape(3, -1)
        here_mm = from_mm = _applied(affine, indices)
        for _ in range(2):  # inverts the field
            from_mm = here_mm - _nearest(displacement, from_mm).T
        inside, shade = (_nearest(volume, from_mm).reshape(grid.shape) for volume in (gland, t2))
        cut = tuple(slice(start, end + 1) for start, end in zip(first[::-1], last[::-1], strict=True))
        return cls(whole, cut, grid, inside > 0.5, shade)

    @cached_property
    def pixel_mm(self) -> Array:
        """Along y and x, as the arrays' axes run."""
        return self.grid.spacing_mm[1::-1]

    @cached_property
    def _blurred_gland(self) -> Array:
        sigma = EDGE_MM / self.grid.spacing_mm[::-1]
        return ndimage.gaussian_filter(self.gland.astype(np.float32), sigma, truncate=2.5)

    @cached_property
    def core(self) -> Mask:
        """What is surely gland."""
        return self._blurred_gland >= CORE * self._blurred_gland.max()

    @cached_property
    def heart(self) -> Mask:
        """What is gland even if the outline is only a guess."""
        return self._blurred_gland >= HEART * self._blurred_gland.max()

    @cached_property
    def fringed(self) -> Mask:
        """The gland with the tissue that touches it."""
        return self._blurred_gland > FRINGE

    @cached_property
    def broad_slices(self) -> NDArray[np.intp]:
        """The slices that cut the gland broadly."""
        areas = self.gland.sum(axis=(1, 2))
        return np.flatnonzero(areas >= BROAD_SHARE * areas.max())

    @cached_property
    def centre(self) -> Array:
        """The gland's, as an index (z, y, x)."""
        return np.argwhere(self.gland).mean(axis=0)

    @cached_property
    def t2_level(self) -> Array:
        """The T2, smoothed, where the gland's median is 1."""
        smooth = self.smoothed(self.t2)
        return smooth / max(float(np.median(smooth[self.gland])), 1e-30)

    @cached_property
    def frequencies(self) -> tuple[Array, Array]:
        """Those of a slice's cosine transform along y and x, in cycles per mm. They broadcast to a slice."""
        (_, height, width), (down_mm, across_mm) = self.grid.shape, self.pixel_mm
        down, across = np.arange(height) / (2 * height * down_mm), np.arange(width) / (2 * width * across_mm)
        return down[:, None].astype(np.float32), across[None].astype(np.float32)

    @cached_property
    def window(self) -> Array:
        """Weights for a slice that fall to zero over the outer part of the box."""
        down, across = (
            np.clip(np.minimum(np.arange(count), np.arange(count)[::-1]) * step / (0.6 * MARGIN_MM[0]), 0, 1)
            for count, step in zip(self.grid.shape[1:], self.pixel_mm, strict=True)
        )
        return (np.outer(np.sin(np.pi / 2 * down), np.sin(np.pi / 2 * across)) ** 2).astype(np.float32)

    def _is_whole(self, grid: Grid) -> bool:
        return grid.shape == self.whole.shape and np.allclose(grid.affine, self.whole.affine)

    def carried(self, volume: Volume) -> Array:
        """Give a volume's voxels on `whole`. Nearly always they are there already."""
        return (volume if self._is_whole(volume.grid) else volume.resampled(self.whole, extend=True)).voxels

    def share_within(self, grid: Grid) -> float:
        """Say how much of the gland lies inside a grid."""
        if self._is_whole(grid):
            return 1.0
        index = grid.to_index(self.grid.to_patient(np.argwhere(self.gland)[:, ::-1].astype(float)))
        return float(((index >= -0.5) & (index <= np.array(grid.shape[::-1]) - 0.5)).all(axis=1).mean())

    def smoothed(self, voxels: Array, sigma_mm: float = SMOOTHING_MM) -> Array:
        """Blur each slice by a Gaussian."""
        return ndimage.gaussian_filter(voxels, (0, *(sigma_mm / self.pixel_mm)), truncate=2.5)

    def thirds(self, voxels: Array, axis: int) -> Array:
        """Give the median in the gland's first and last third along y (0) or x (1)."""
        values, along = voxels[self.core], np.nonzero(self.core)[1 + axis]
        first, last = np.percentile(along, [33, 67])
        return np.maximum([np.median(values[along <= first]), np.median(values[along >= last])], 0.01)

    def place(self, image: str, z: float | None = None) -> Place:
        """Point at a whole slice: by default that through the middle of the gland."""
        index = np.array([self.centre[2], self.centre[1], round(self.centre[0] if z is None else z)])
        return Place(image=image, point_mm=self.grid.to_patient(index).tolist())

    def largest_patch(self, image: str, found: Mask) -> Patch:
        """Measure the largest connected piece of `found`, and point at its broadest slice."""
        if not found.any():
            return Patch(0.0, self.place(image))
        pieces = ndimage.label(found)[0]
        largest = pieces == np.bincount(pieces[found]).argmax()
        z = int(largest.sum(axis=(1, 2)).argmax())
        pixels = np.argwhere(largest[z])
        y, x = middle = pixels.mean(axis=0)
        radius_mm = np.percentile(np.linalg.norm((pixels - middle) * self.pixel_mm, axis=1), 90) + EDGE_MM
        point_mm = self.grid.to_patient(np.array([x, y, z])).tolist()
        return Patch(
            float(largest.sum()) * self.grid.voxel_ml,
            Place(image=image, point_mm=point_mm, radius_mm=radius_mm),
        )


def binned(volume: Volume) -> Volume:
    """Average interpolated pixels in blocks, back to about the size at which they were acquired."""
    depth, height, width = volume.grid.shape
    wanted = np.rint(TYPICAL_PIXEL_MM / volume.grid.spacing_mm[:2])
    across, down = (int(block) for block in np.clip(wanted, 1, [width, height]))
    if across == down == 1:
        return volume
    rows, columns = height // down, width // across
    voxels = volume.voxels[:, : rows * down, : columns * across]
    tall = voxels.reshape(depth, rows, down, -1).mean(axis=2)
    binning = np.diag([across, down, 1.0, 1.0])
    binning[:2, 3] = (across - 1) / 2, (down - 1) / 2
    means = tall.reshape(depth, rows, columns, across) @ np.full(across, 1 / across, np.float32)
    return Volume(means, volume.affine @ binning)


def _applied(affine: Array, points: Array) -> Array:
    single = affine.astype(np.float32)
    return single[:3, :3] @ points + single[:3, 3:]


def _nearest(volume: Volume, points_mm: Array) -> Array:
    """Look up the voxel nearest to each of (3, n) points."""
    x, y, z = (_applied(np.linalg.inv(volume.affine), points_mm) + 0.5).astype(np.intp)
    flat = np.ravel_multi_index((z, y, x), volume.grid.shape, mode="clip")
    return volume.voxels.reshape(-1, *volume.voxels.shape[3:]).take(flat, axis=0)
