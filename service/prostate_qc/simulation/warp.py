"""Echo-planar distortion: signal moves along one axis, and none is made or lost.

Each voxel is a box of signal whose two faces move with the field. Its signal spreads evenly between where
they land, so compression piles it up, stretching thins it, and tissue that folds over adds up.
"""

import torch
from torch import Tensor

NARROWEST_VOXELS = 0.05


def displace(signal: Tensor, shift_voxels: Tensor, axis: int) -> Tensor:
    """Move (..., z, y, x) by a (z, y, x) field along `axis`: 0 for x, 1 for y."""
    signal, shift = signal.transpose(-1, -1 - axis), shift_voxels.transpose(-1, -1 - axis)
    length = signal.shape[-1]
    padded = torch.cat([shift[..., :1], shift, shift[..., -1:]], -1)
    faces = torch.arange(length + 1, device=signal.device) + (padded[..., :-1] + padded[..., 1:]) / 2
    start = torch.minimum(faces[..., :-1], faces[..., 1:])
    width = faces.diff().abs().clamp(min=NARROWEST_VOXELS)

    # The density steps up where a box starts and down where it ends; a running sum joins the steps.
    steps = signal.new_zeros(*signal.shape[:-1], length + 2)
    density = signal / width
    for place, step in ((start, density), (start + width, -density)):
        place = place.clamp(0, length)
        index = place.long()
        beyond = step * (place - index)
        steps.scatter_add_(-1, index.expand_as(step), step - beyond)
        steps.scatter_add_(-1, (index + 1).expand_as(step), beyond)
    return steps.cumsum(-1)[..., :length].clamp(min=0).transpose(-1, -1 - axis).contiguous()
