"""The network that reads what is left to correct between a T2 and a partly unwarped DWI.

It compares the two at a range of offsets, in learned features and in plain local contrast, and a U-Net turns
those comparisons into a field. Working from comparisons keeps it from learning the shapes of its training
fields. The phase axis is always x.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prostate_qc.measure.sampling import blur
from prostate_qc.measure.unet import IN_PLANE, Body, conv, folded, stack

STEP_MM = 3.0  # the voxel of the learned features
REACH = 4  # steps each way along the phase axis; across it and between slices, one
NEAR, WIDE = (1.0, 1.0, 0.6), (2.5, 2.5, 1.6)  # the windows over which comparisons are pooled, in steps
FEATURES, WIDTH = 32, 48  # channels: few, since a measurement takes six passes or more
CUES = 40  # channels of comparisons, as `forward` joins them


@dataclass(frozen=True)
class Reading:
    """`residual_mm` is (n, 3, z, y, x); `error_mm`, (n, z, y, x), is the expected error of its x part.

    `mismatch` (n) is the logit of the DWI not showing this gland.
    `offsets` has, for x, y and z, the logits (n, offsets, z, y/2, x/2) of each whole step being the match.
    """

    residual_mm: Tensor
    error_mm: Tensor
    mismatch: Tensor
    offsets: list[Tensor]


def halved(maps: Tensor) -> Tensor:
    """Average each 2 × 2 pixels."""
    rows = maps[..., 0::2, :] + maps[..., 1::2, :]
    return (rows[..., 0::2] + rows[..., 1::2]) / 4


class WarpNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = conv(8, FEATURES, IN_PLANE)
        self.outline = conv(4, FEATURES, IN_PLANE, gain=0.3)
        self.features = conv(FEATURES, FEATURES, IN_PLANE, gain=0.7)
        self.mix = stack(conv(2 * FEATURES + CUES, WIDTH, (1, 1, 1)))
        self.body = Body(WIDTH)
        self.head = conv(WIDTH, 5, (1, 1, 1), gain=0.05)

    def forward(self, inputs: Tensor) -> Reading:
        """Read a batch (n, 7, z, y, x), with the channels of `Alignment.inputs`."""
        t2 = self.features(F.relu(self.stem(folded(inputs[:, 0:2])) + self.outline(folded(inputs[:, 4:5]))))
        dwi = self.features(F.relu(self.stem(folded(inputs[:, 2:4]))))
        t2, dwi = t2.permute(0, 2, 3, 4, 1), dwi.permute(0, 2, 3, 4, 1)
        scores = _scores(t2, dwi)
        with torch.autocast(inputs.device.type, enabled=False):
            near = blur(scores.movedim(-1, 1).float().contiguous(), NEAR)
            offsets = _by_axis(near)
            steps, wide_steps = _expected(offsets), _expected(_by_axis(2 * blur(near, WIDE)))
            plain = halved(inputs)
            centre = near[:, REACH, None] / 4
            cues = [
                3 * offsets[0].softmax(1),
                2 * steps,
                2 * wide_steps,
                centre,
                plain,
                _contrast_cues(inputs),
            ]
        joined = torch.cat([t2, dwi, torch.cat(cues, 1).movedim(1, -1).to(t2.dtype)], -1)
        out = self.head(self.body(self.mix(joined.permute(0, 4, 1, 2, 3)))).float()

        gland = plain[:, 4] + 1e-6
        mismatch = 3 * (out[:, 4] * gland).sum((1, 2, 3)) / gland.sum((1, 2, 3))
        coarse = torch.cat([STEP_MM * (out[:, :3] + 0.7 * wide_steps), F.softplus(out[:, 3:4]) + 0.05], 1)
        fine = F.interpolate(coarse.flatten(1, 2), scale_factor=2, mode="bilinear").unflatten(1, (4, -1))
        return Reading(fine[:, :3], fine[:, 3], mismatch, offsets)


def _scores(t2: Tensor, dwi: Tensor) -> Tensor:
    """(n, z, y, x, 13) from channels-last features: their products at offsets along x, then y, then z."""
    width = t2.shape[3]
    every = t2 @ F.pad(dwi, (0, 0, REACH, REACH)).transpose(-1, -2)
    band = F.pad(every.flatten(-2), (0, width)).unflatten(-1, (width, -1))[..., : 2 * REACH + 1]
    across = [
        (t2 * dwi.roll(step, dimension)).sum(-1, keepdim=True) for dimension in (2, 1) for step in (1, -1)
    ]
    return torch.cat([band, *across], -1) / 4


def _by_axis(scores: Tensor) -> list[Tensor]:
    along, back, forth, down, up = scores.split([2 * REACH + 1, 1, 1, 1, 1], 1)
    centre = along[:, REACH, None]
    return [along, torch.cat([back, centre, forth], 1), torch.cat([down, centre, up], 1)]


def _expected(offsets: list[Tensor]) -> Tensor:
    """(n, 3, z, y, x): the mean offset in steps."""
    means = []
    for logits in offsets:
        steps = torch.arange(logits.shape[1], device=logits.device) - logits.shape[1] // 2
        means.append((logits.softmax(1) * steps.view(-1, 1, 1, 1)).sum(1))
    return torch.stack(means, 1)


def _contrast_cues(inputs: Tensor) -> Tensor:
    """(n, 17, z, y/2, x/2): the local correlation of the images' detail, and its slope along each axis."""
    detail = inputs[:, 0:3:2] - blur(inputs[:, 0:3:2], (2.5, 2.5, 0))
    t2, dwi = (detail * (blur(detail.square(), (3, 3, 0)) + 0.005).rsqrt()).unbind(1)
    moves = ((1, -1), (2, -1), (4, -1), (1, -2), (1, -3))
    slopes = [dwi.roll(-step, dimension) - dwi.roll(step, dimension) for step, dimension in moves]
    raw = halved(t2[:, None] * torch.stack([dwi, *slopes], 1))
    near = blur(raw, NEAR)
    return torch.cat([raw[:, :5], 2.5 * near, 4 * blur(near, WIDE)], 1)
