"""Where to look in a T2: the slices that cross the gland, and the patch round it in each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.t2.patches import CELLS, PATCH_MM, patch_of, signal_of

LEAST_AREA = 0.3  # of the widest: the tips of apex and base say little about the scan
MOST_READ = 12  # slices; more would only repeat each other, as in a 3D scan
AROUND_MM = 6.0  # beyond the outline, which a fault may have cut short
TYPICAL_RADII_MM = np.array([24.0, 19.0, 22.0])  # a gland of 42 ml


def assumed_gland(image: Volume) -> Volume:
    """Put a typical gland in the middle of a scan, where it was planned to be."""
    box = Grid.around(image.grid.centre_mm, image.grid.axes, np.full(3, 3.0), (21, 21, 21))
    offsets_mm = 3.0 * (np.indices(box.shape).transpose(1, 2, 3, 0)[..., ::-1] - 10)
    return Volume((np.linalg.norm(offsets_mm / TYPICAL_RADII_MM, axis=-1) < 1).astype(np.float32), box.affine)


def as_magnitude(image: Volume) -> Volume:
    """Put black back at zero in a scan whose values were centred on zero, as research pipelines do."""
    sample = image.voxels[:, ::4, ::4]
    if sample.mean() >= 0.25 * sample.std():
        return image
    return Volume(image.voxels - np.float32(np.percentile(sample, 0.5)), image.affine)


@dataclass(frozen=True, eq=False)
class View:
    """`image` is upright, on the pixels that were sent. `gland` is a probability, on any grid."""

    image: Volume
    gland: Volume

    @cached_property
    def centre(self) -> Array:
        """The gland's centre, as an index (x, y, z) of the image."""
        inside = np.argwhere(self.gland.voxels > 0.5).mean(0)[::-1]
        return self.image.grid.to_index(self.gland.grid.to_patient(inside))

    def box(self, side_mm: float, count: int) -> Grid:
        """Make a square grid of `count` pixels a side, centred on the gland, on the image's own slices."""
        grid = self.image.grid
        middle = grid.to_patient(np.array([*self.centre[:2], (grid.shape[0] - 1) / 2]))
        spacing_mm = np.array([side_mm / count, side_mm / count, grid.spacing_mm[2]])
        return Grid.around(middle, grid.axes, spacing_mm, (grid.shape[0], count, count))

    @cached_property
    def cover(self) -> Array:
        """The gland's share of each cell of the network's maps, on every slice."""
        fine = self.gland.resampled(self.box(PATCH_MM, 6 * CELLS)).voxels > 0.5
        return fine.reshape(-1, CELLS, 6, CELLS, 6).mean((2, 4))

    @cached_property
    def areas(self) -> Array:
        """The gland's area on every slice, over the widest."""
        areas = self.cover.sum((1, 2))
        return areas / max(areas.max(), 1e-9)

    @cached_property
    def around(self) -> NDArray[np.intp]:
        """The run of slices that cross the gland or lie just beyond it."""
        crossing = np.flatnonzero(self.areas >= min(LEAST_AREA, self.areas.max()))
        more = max(1, round(AROUND_MM / self.image.grid.spacing_mm[2]))
        return np.arange(max(crossing[0] - more, 0), min(crossing[-1] + more + 1, len(self.areas)))

    @cached_property
    def patches(self) -> dict[int, Array]:
        """The patch of each slice `around` the gland."""
        pixel_mm = self.image.grid.spacing_mm[:2]
        return {int(z): patch_of(self.image.voxels[z], self.centre[:2], pixel_mm) for z in self.around}

    @cached_property
    def read(self) -> list[int]:
        """Those slices through the gland that are looked at closely."""
        crossing = np.flatnonzero(self.areas >= min(LEAST_AREA, self.areas.max()))
        chosen = np.rint(np.linspace(0, len(crossing) - 1, min(MOST_READ, len(crossing)))).astype(int)
        return [int(z) for z in crossing[chosen]]

    @cached_property
    def signal(self) -> float:
        """The gland's brightness."""
        return float(np.median([signal_of(self.patches[z]) for z in self.read]))

    def point_mm(self, z: float) -> Array:
        """Give the point of a slice that lies over the gland's centre."""
        return self.image.grid.to_patient(np.array([*self.centre[:2], z]))
