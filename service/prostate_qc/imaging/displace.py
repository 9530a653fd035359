"""Echo-planar distortion: signal moves along one axis, and none is made or lost.

Each voxel is a box of signal whose two faces move with the field. Its signal spreads evenly between where
they land, so compression piles it up, stretching thins it, and tissue that folds over adds up.
"""

import numpy as np

from prostate_qc.imaging.volume import Array

NARROWEST_VOXELS = 0.05  # a box that a fold crushes to nothing would have no finite density


def displace(signal: Array, shift_voxels: Array, axis: int) -> Array:
    """Move a (z, y, x) image by a field on the same grid, along `axis`: 0 for x, 1 for y."""
    signal, shift = signal.swapaxes(-1, -1 - axis), shift_voxels.swapaxes(-1, -1 - axis)
    *others, length = signal.shape
    padded = np.concatenate([shift[..., :1], shift, shift[..., -1:]], -1)
    faces = np.arange(length + 1, dtype=np.float32) + (padded[..., :-1] + padded[..., 1:]) / 2
    start = np.minimum(faces[..., :-1], faces[..., 1:])
    width = np.maximum(np.abs(np.diff(faces)), NARROWEST_VOXELS)

    # The density steps up where a box starts and down where it ends; a running sum joins the steps.
    steps = np.zeros(int(np.prod(others)) * (length + 2))
    line_starts = np.arange(0, steps.size, length + 2).reshape(*others, 1)
    density = signal / width
    for place, step in ((start, density), (start + width, -density)):
        beyond, whole = np.modf(place.clip(0, length))
        index = (whole.astype(np.intp) + line_starts).ravel()
        steps += np.bincount(index, (step * (1 - beyond)).ravel(), steps.size)
        steps += np.bincount(index + 1, (step * beyond).ravel(), steps.size)
    moved = steps.reshape(*others, -1).cumsum(-1)[..., :length].clip(min=0)
    return np.ascontiguousarray(moved.swapaxes(-1, -1 - axis), np.float32)


def carry(values: Array, shift_voxels: Array, axis: int, weights: Array | None = None) -> Array:
    """Move values that do not pile up, such as an ADC or an outline. Where tissue mixes, `weights` count."""
    weights = np.ones_like(values) if weights is None else weights
    arrived = displace(weights, shift_voxels, axis)
    return displace(values * weights, shift_voxels, axis) / np.maximum(arrived, 1e-3 * weights.mean() + 1e-20)
