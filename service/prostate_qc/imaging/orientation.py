"""Volumes turned so that their axes point to the patient's left, back and head."""

from itertools import permutations

import numpy as np

from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.results import PhaseAxis, PhaseDirection


def upright(volume: Volume) -> Volume:
    """Reorder the voxels, without resampling, so that x, y and z point left, back and up."""
    order = _order(volume.grid)
    voxels = volume.voxels.transpose([2 - axis for axis in reversed(order)])
    affine = volume.affine[:, [*order, 3]]
    for axis in range(3):
        if affine[axis, axis] < 0:
            affine[:3, 3] += affine[:3, axis] * (voxels.shape[2 - axis] - 1)
            affine[:3, axis] *= -1
            voxels = np.flip(voxels, 2 - axis)
    return Volume(np.ascontiguousarray(voxels), affine)


def phase_direction(stated: PhaseAxis | None, grid: Grid) -> PhaseDirection | None:
    """Say where in the patient a grid's row or column runs. None if unstated, or from head to foot."""
    if stated is None:
        return None
    return dict(zip(_order(grid), PhaseDirection, strict=False)).get(list(PhaseAxis).index(stated))


def _order(grid: Grid) -> tuple[int, ...]:
    """Find the grid's axes that lie nearest to left, back and up."""
    axes = grid.axes
    return max(permutations(range(3)), key=lambda order: np.abs(axes[range(3), order]).sum())
