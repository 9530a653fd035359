"""Linear interpolation between two grids. It is numpy's work, so that no role of the service loads ITK."""

import numpy as np
from numpy.typing import NDArray

PARALLEL_WITHIN = 1e-3  # voxels across the whole grid; DICOM rounds the directions of parallel series


def interpolate(voxels: NDArray, to_source: NDArray, shape: tuple[int, int, int], *, extend: bool) -> NDArray:
    """Sample `voxels` (z, y, x, ...) on a grid of `shape`, whose index (x, y, z, 1) `to_source` (4 × 4) maps.

    A voxel reaches half a step from its centre. Further out is zero, or with `extend` the edge.
    """
    steps, starts = to_source[2::-1, 2::-1], to_source[2::-1, 3]  # in the array's order
    voxels = voxels if voxels.dtype.kind == "f" else voxels.astype(np.float32)
    if (np.abs(steps - np.diag(np.diag(steps))) @ shape).max() > PARALLEL_WITHIN:
        return _oblique(voxels, steps, starts, shape, extend)
    places = [
        start + step * np.arange(n) for start, step, n in zip(starts, np.diag(steps), shape, strict=True)
    ]
    for axis in np.argsort(np.divide(shape, voxels.shape[:3]), kind="stable"):  # shrink first, grow last
        voxels = _along(voxels, int(axis), places[axis], extend)
    return voxels


def _along(voxels: NDArray, axis: int, places: NDArray, extend: bool) -> NDArray:
    size = voxels.shape[axis]
    within = places.round(9).clip(0, size - 1)
    below, above = np.floor(within).astype(int), np.ceil(within).astype(int)
    result = voxels.take(below, axis)
    if (below != above).any():
        rise = voxels.take(above, axis)
        rise -= result
        rise *= (within - below).astype(voxels.dtype).reshape(-1, *[1] * (voxels.ndim - axis - 1))
        result += rise
    if not extend:
        np.moveaxis(result, axis, 0)[_is_outside(places, size)] = 0
    return result


def _oblique(
    voxels: NDArray, steps: NDArray, starts: NDArray, shape: tuple[int, ...], extend: bool
) -> NDArray:
    """Work slice by slice, which keeps the eight gathers in the processor's cache."""
    sizes, vector = voxels.shape[:3], [1] * (voxels.ndim - 3)
    flat = np.ascontiguousarray(voxels).reshape(-1, *voxels.shape[3:])
    last, strides = np.array(sizes, np.float32)[:, None] - 1, np.array([sizes[1] * sizes[2], sizes[2], 1])
    in_plane = (steps[:, 1:] @ np.indices(shape[1:]).reshape(2, -1)).astype(np.float32)
    result = np.empty((shape[0], in_plane.shape[1], *voxels.shape[3:]), voxels.dtype)
    ahead = strides * (np.array(sizes) > 1)
    for index in range(shape[0]):
        places = in_plane + (starts + index * steps[:, 0]).astype(np.float32)[:, None]
        within = places.clip(0, last)
        below = np.minimum(np.floor(within), np.maximum(last - 1, 0))
        corner = below[0].astype(int) * strides[0] + below[1].astype(int) * strides[1] + below[2].astype(int)
        values = [
            flat[z + y + x :].take(corner, 0)
            for z in (0, ahead[0])
            for y in (0, ahead[1])
            for x in (0, ahead[2])
        ]
        for share in (within - below)[::-1].reshape(3, -1, *vector):
            values = [low + (high - low) * share for low, high in zip(values[::2], values[1::2], strict=True)]
        result[index] = values[0]
        if not extend:
            result[index][_is_outside(places, last + 1).any(0)] = 0
    return result.reshape(*shape, *voxels.shape[3:])


def _is_outside(places: NDArray, size: NDArray | int) -> NDArray:
    return (places < -0.5) | (places >= size - 0.5)
