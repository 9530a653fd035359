"""A small network that reads the artefacts, the noise and the blur in single slices of a T2."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prostate_qc.measure.t2.damage import KINDS

WIDTHS = (16, 32, 48, 80)
# Outputs are scaled to about 1 at the point where a reader gives up.
ARTEFACT_SCALE, NOISE_SCALE, BLUR_SCALE_MM = 0.1, 0.25, 3.0


class Estimates(NamedTuple):
    """For each patch: two maps (8, 8) and the width of the blur, all `squashed`, and the kinds' logits."""

    artefact: Tensor
    noise: Tensor
    blur: Tensor
    kinds: Tensor


def squashed(value: Tensor, scale: float) -> Tensor:
    """Compress a figure, so that degrees of ruin weigh less in training than the step to ruin."""
    return 1.5 * torch.log1p(value / scale)


def unsquashed(output: Tensor, scale: float) -> Tensor:
    """Undo `squashed`."""
    return scale * torch.expm1(output.clamp(min=0) / 1.5)


def _layer(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class T2Network(nn.Module):
    """Takes patches (n, 128, 128) that have been divided by their `signal_of`."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _layer(2, WIDTHS[0], 4, 2)
        self.downs = nn.ModuleList(_layer(a, b, 4, 2) for a, b in pairwise(WIDTHS))
        self.blocks = nn.ModuleList(_layer(width, width) for width in WIDTHS[1:])
        width = WIDTHS[-1]
        self.whole = nn.Sequential(nn.Linear(sum(WIDTHS[1:]), width), nn.ReLU())
        self.mix = _layer(width, width)
        self.maps = nn.Conv2d(width, 2, 1)
        self.figures = nn.Linear(2 * width, 1 + len(KINDS))

    def forward(self, patches: Tensor) -> Estimates:
        level = torch.log(patches.clamp(min=0)[:, None] + 0.5)
        smooth = F.interpolate(F.avg_pool2d(level, 4), scale_factor=4, mode="bilinear")
        inputs = torch.cat([2 * level - 0.8, 8 * (level - smooth)], 1)
        features, means = self.stem(inputs.contiguous(memory_format=torch.channels_last)), []
        for down, block in zip(self.downs, self.blocks, strict=True):
            features = down(features)
            features = features + block(features)
            means.append(features.mean((2, 3)))
        whole = self.whole(torch.cat(means, 1))
        features = self.mix(features + whole[..., None, None])
        maps = self.maps(features).float()
        figures = self.figures(torch.cat([whole, features.mean((2, 3))], 1)).float()
        return Estimates(maps[:, 0], maps[:, 1], figures[:, 0], figures[:, 1:])
