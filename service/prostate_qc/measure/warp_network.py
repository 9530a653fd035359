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
from prostate_qc.results import Cause

CAUSES = (Cause.RECTAL_GAS, Cause.IMPLANT, Cause.UNCLEAR)
REACH = 4  # 3 mm voxels each way along the phase axis
ACROSS = ((-1, -2), (1, -2), (-1, -3), (1, -3))  # (step, dimension): in plane, then between slices
ALONG = tuple((step, -1) for step in range(-3, 4))
FEATURES = 32
WIDTH = 48


@dataclass(frozen=True)
class Reading:
    """`residual_mm` is (n, 3, z, y, x); `error_mm`, (n, z, y, x), is the expected error of its x part.

    `mismatch` (n) is the logit of the DWI not showing this gland, and `causes` (n, 3) those of `CAUSES`.
    """

    residual_mm: Tensor
    error_mm: Tensor
    mismatch: Tensor
    causes: Tensor


def local_contrast(images: Tensor) -> Tensor:
    """Detail of a few millimetres at unit strength: the product of two is their local correlation."""
    detail = images - blur(images, (2.5, 2.5, 0))
    return detail * (blur(detail.square(), (3, 3, 0)) + 0.005).rsqrt()


class WarpNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = conv(8, FEATURES, IN_PLANE)
        self.outline = conv(4, FEATURES, IN_PLANE, gain=0.3)
        self.features = conv(FEATURES, FEATURES, IN_PLANE, gain=0.7)
        self.mix = stack(conv(3 * FEATURES + 32, WIDTH, (1, 1, 1)))
        self.body = Body(WIDTH)
        self.head = conv(WIDTH, 5 + len(CAUSES), (1, 1, 1), gain=0.05)

    def forward(self, inputs: Tensor) -> Reading:
        """Channels of (n, 7, z, y, x): T2, where known, DWI, where known, gland, shift so far, log stretch."""
        t2 = self.features(F.relu(self.stem(folded(inputs[:, 0:2])) + self.outline(folded(inputs[:, 4:5]))))
        dwi = self.features(F.relu(self.stem(folded(inputs[:, 2:4]))))
        with torch.autocast(inputs.device.type, enabled=False):
            plain = _plain_cues(inputs)
        first, second = t2.permute(0, 2, 3, 4, 1), dwi.permute(0, 2, 3, 4, 1)
        cues = [first, second, first * second, _correlations(first, second), plain.movedim(1, -1)]
        joined = torch.cat([cue.to(first.dtype) for cue in cues], -1).permute(0, 4, 1, 2, 3)
        out = self.head(self.body(self.mix(joined))).float()

        weight = plain[:, len(ALONG + ACROSS)][:, None] + 1e-6
        overall = (out[:, 4:] * weight).sum((2, 3, 4)) / weight.sum((2, 3, 4))
        fine = F.interpolate(out[:, :4].flatten(1, 2), scale_factor=2, mode="bilinear").unflatten(1, (4, -1))
        return Reading(3 * fine[:, :3], F.softplus(fine[:, 3]) + 0.05, 3 * overall[:, 0], 3 * overall[:, 1:])


def _plain_cues(inputs: Tensor) -> Tensor:
    """(n, 19, z, y/2, x/2): correlations of local contrast, then the gland, the field so far and coverage."""
    t2, dwi = local_contrast(inputs[:, 0:3:2]).unbind(1)
    products = torch.stack([t2 * dwi.roll(step, dimension) for step, dimension in ALONG + ACROSS], 1)
    cues = torch.cat([products, inputs[:, 4:], inputs[:, :4], torch.ones_like(inputs[:, :1])], 1)
    rows = cues[..., 0::2, :] + cues[..., 1::2, :]
    return (rows[..., 0::2] + rows[..., 1::2]) / 4


def _correlations(t2: Tensor, dwi: Tensor) -> Tensor:
    """(n, z, y, x, 13) from channels-last features: their products at offsets along, then across, phase."""
    width = t2.shape[3]
    every = t2 @ F.pad(dwi, (0, 0, REACH, REACH)).transpose(-1, -2)
    band = F.pad(every.flatten(-2), (0, width)).unflatten(-1, (width, -1))[..., : 2 * REACH + 1]
    across = [(t2 * dwi.roll(step, dimension - 1)).sum(-1, keepdim=True) for step, dimension in ACROSS]
    return torch.cat([band, *across], -1) / 8
