"""Resampling, smoothing and intensity normalisation of (z, y, x) tensors."""

from functools import lru_cache
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from prostate_qc.imaging.pair import ANTIALIASING
from prostate_qc.imaging.volume import Array, Grid, Volume

NETWORK_SPACING_MM = np.array([1.5, 1.5, 3.0])  # about a DWI's own voxel


def offsets_mm(grid: Grid, device: torch.device | None = None) -> Tensor:
    """Give each voxel's x, y and z from the grid's centre, along its own axes, as (z, y, x, 3)."""
    z, y, x = (
        (torch.arange(count, device=device) - (count - 1) / 2) * float(spacing)
        for count, spacing in zip(grid.shape, grid.spacing_mm[::-1], strict=True)
    )
    return torch.stack(torch.broadcast_tensors(x, y[:, None], z[:, None, None]), -1)


def sample(channels: Tensor, source: Grid, frame: Grid, at_mm: Tensor, *, extend: bool = False) -> Tensor:
    """Interpolate (c, z, y, x) on `source` at points given as `offsets_mm` of `frame`.

    Values hold to the faces of the outer voxels. Beyond them they are zero, or go on with `extend`.
    """
    to_source = np.linalg.inv(source.affine[:3, :3]) * (2 / np.array(source.shape[::-1]))[:, None]
    matrix = at_mm.new_tensor((to_source @ frame.axes).T)
    unit = at_mm @ matrix + at_mm.new_tensor(to_source @ (frame.centre_mm - source.centre_mm))
    values = F.grid_sample(channels[None], unit[None], padding_mode="border", align_corners=False)[0]
    x, y, z = unit.abs().unbind(-1)
    return values if extend else values * (torch.maximum(torch.maximum(x, y), z) <= 1)


def on_grid(volume: Volume, grid: Grid, device: torch.device | None = None) -> Tensor:
    """Resample a volume onto `grid` without aliasing, as (2, z, y, x): its values, and 1 where it has any."""
    if volume.voxels.shape == grid.shape and np.allclose(volume.affine, grid.affine):
        voxels = torch.as_tensor(volume.voxels, device=device)
        return torch.stack([voxels, torch.ones_like(voxels)])
    voxels, source = antialiased(volume, grid, grid.spacing_mm, device)
    return sample(torch.stack([voxels, torch.ones_like(voxels)]), source, grid, offsets_mm(grid, device))


def antialiased(
    volume: Volume, grid: Grid, spacing_mm: Array, device: torch.device | None, margin_mm: float = 0
) -> tuple[Tensor, Grid]:
    """Cut out the part of a volume under `grid`, and blur away what voxels of `spacing_mm` would alias."""
    along = np.abs(volume.grid.axes.T @ grid.axes).argmax(1)
    excess = np.maximum(spacing_mm[along] ** 2 - volume.grid.spacing_mm**2, 0)
    sigma = ANTIALIASING * np.sqrt(excess) / volume.grid.spacing_mm
    part = _part_under(volume, grid, 1 + 4 * sigma + margin_mm / volume.grid.spacing_mm)
    return blur(torch.as_tensor(part.voxels, device=device), sigma), part.grid


def _part_under(volume: Volume, grid: Grid, margin_voxels: Array) -> Volume:
    corners = np.array(list(product((0.0, 1.0), repeat=3))) * grid.shape[::-1] - 0.5
    index, size = volume.grid.to_index(grid.to_patient(corners)), np.array(volume.grid.shape[::-1])
    x, y, z = first = np.clip(index.min(0) - margin_voxels, 0, size - 1).astype(int)
    x_end, y_end, z_end = np.clip(index.max(0) + margin_voxels + 1, first + 1, size).astype(int)
    affine = volume.affine.copy()
    affine[:3, 3] = volume.grid.to_patient(first)
    return Volume(volume.voxels[z:z_end, y:y_end, x:x_end], affine)


def blur(voxels: Tensor, sigma_voxels: Array | tuple[float, float, float]) -> Tensor:
    """Smooth (..., z, y, x) by a Gaussian of `sigma_voxels` along x, y and z. Edges keep their level."""
    for axis, sigma in enumerate(sigma_voxels):
        if sigma > 0.25:  # below that a neighbour counts for less than a thousandth
            weights = torch.as_tensor(_gaussian(voxels.shape[-1 - axis], float(sigma)), device=voxels.device)
            if axis == 0:
                voxels = voxels @ weights.T
            elif axis == 1:
                voxels = weights @ voxels
            else:
                voxels = (weights @ voxels.flatten(-2)).view(voxels.shape)
    return voxels


@lru_cache(256)
def _gaussian(length: int, sigma: float) -> Array:
    distance = np.subtract.outer(*[np.arange(length, dtype=np.float32) / np.float32(sigma)] * 2)
    weights = np.exp(-0.5 * np.minimum(distance**2, 20)) * (np.abs(distance) <= 4)
    return weights / weights.sum(1, keepdims=True)


def local_mean(weighted: Tensor, weights: Tensor, sigma: Array) -> Tensor:
    """Blur only what has weight. `weighted` is the values times `weights`; `sigma` is in voxels."""
    total, weight = blur(torch.stack([weighted, weights]), sigma)
    return total / weight.clamp(min=1e-3)


def normalised(image: Tensor, known: Tensor) -> Tensor:
    """Take the log of each voxel over its surroundings, which cancels the scanner's scale and coil falloff.

    Its numbers are free choices that the trained weights now depend on.
    """
    image = image.clamp(min=0) * known
    surroundings = local_mean(image, known, np.array([12.0, 12.0, 0.7]))
    floor = 0.05 * image.sum() / known.sum().clamp(min=1) + 1e-20
    return 1.5 * torch.log(0.2 + image / (surroundings + floor)) * known


def box_around(gland: Volume, axes: Array, margin_mm: Array) -> Grid:
    """Make a grid at the networks' spacing that holds the gland and a margin."""
    inside = gland.grid.to_patient(np.argwhere(gland.voxels > 0.5)[:, ::-1].astype(float)) @ axes
    low, high = inside.min(0), inside.max(0)
    box = network_grid(axes @ ((low + high) / 2), axes, high - low + 2 * margin_mm)
    return on_slices(box, gland.grid)


def on_slices(grid: Grid, stack: Grid) -> Grid:
    """Move a grid by under half a slice, so that a middle plane lies on a slice of `stack`."""
    middle = stack.to_index(grid.to_patient(np.array(grid.shape[::-1]) // 2 * 1.0))[2]
    affine = grid.affine.copy()
    affine[:3, 3] += (round(middle) - middle) * stack.affine[:3, 2]
    return Grid(grid.shape, affine)


def network_grid(centre_mm: Array, axes: Array, extent_mm: Array) -> Grid:
    """Make a grid at the networks' spacing, of at least `extent_mm`, in sizes that they can halve."""
    multiple = np.array([8, 8, 4])
    width, height, depth = np.ceil(extent_mm / NETWORK_SPACING_MM / multiple - 0.01) * multiple
    return Grid.around(centre_mm, axes, NETWORK_SPACING_MM, (int(depth), int(height), int(width)))
