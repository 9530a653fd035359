"""The parts of the prototypical network. Feature maps are (n, channels, z, y, x)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prostate_qc.measure.unet import Size

SPACE = (2, 3, 4)


def instance_norm(images: Tensor, *, masked: bool) -> Tensor:
    """Zero mean and unit variance per image; `masked`, over voxels above its mean, and zero elsewhere."""
    images = images / images.abs().amax(SPACE, keepdim=True).clamp(min=1e-30)
    mask = images > images.mean(SPACE, keepdim=True) if masked else torch.ones_like(images)
    count = mask.sum(SPACE, keepdim=True).clamp(min=1)
    centred = (images - (images * mask).sum(SPACE, keepdim=True) / count) * mask
    return centred * (centred.square().sum(SPACE, keepdim=True) / count + 1e-10).rsqrt()


class _Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, alpha: float) -> Tensor:
        ctx.alpha = alpha
        return features.view_as(features)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -ctx.alpha * gradient, None


def reverse_gradient(features: Tensor, alpha: float) -> Tensor:
    """The identity, whose gradient is multiplied by −`alpha`."""
    return _Reversal.apply(features, alpha)


class FiLM(nn.Module):
    """γ(b)·F + β(b) per channel, from a table of b-values. It starts as the identity."""

    def __init__(self, b_count: int, channels: int) -> None:
        super().__init__()
        self.table = nn.Embedding(b_count, channels)
        self.project = nn.Linear(channels, 2 * channels)
        with torch.no_grad():
            self.table.weight /= channels**0.5
            self.project.weight.zero_()
            self.project.bias.copy_(torch.tensor([1.0, 0.0]).repeat_interleave(channels))

    def forward(self, features: Tensor, b_index: Tensor) -> Tensor:
        gamma, beta = self.project(self.table(b_index))[..., None, None, None].chunk(2, 1)
        return torch.addcmul(beta, gamma, features)


class Conv(nn.Conv3d):
    """Pads a map shallower than the kernel beforehand: else oneDNN's bfloat16 gradient is garbage."""

    def __init__(self, inputs: int, outputs: int, kernel: Size, stride: Size) -> None:
        self.margin = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
        super().__init__(inputs, outputs, kernel, stride, self.margin, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        if input.shape[2] >= self.kernel_size[0]:
            return super().forward(input)
        depth, *plane = self.margin
        return F.conv3d(F.pad(input, (0, 0, 0, 0, depth, depth)), self.weight, None, self.stride, (0, *plane))


def conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = Conv(inputs, outputs, (kernel, kernel, kernel), (stride, stride, stride))
    return nn.Sequential(conv, nn.BatchNorm3d(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = conv_norm(inputs, outputs, stride=stride)
        self.second = conv_norm(outputs, outputs)
        self.shortcut = nn.Identity() if stride == 1 else conv_norm(inputs, outputs, 1, stride)
        nn.init.constant_(self.second.get_parameter("1.weight"), 0.3)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu_(self.second(F.relu_(self.first(features))) + self.shortcut(features))


class AxisAttention(nn.Module):
    """Re-weights each channel by its profile along z, along y and along x. It starts as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gates = nn.ModuleList(nn.Linear(channels, channels) for _ in SPACE)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        voxels = features.movedim(1, -1)
        rows, plane = voxels.mean(3, keepdim=True), voxels.mean(1, keepdim=True)
        profiles = rows.mean(2, keepdim=True), plane.mean(3, keepdim=True), plane.mean(2, keepdim=True)
        z, y, x = (2 * gate(profile).sigmoid() for gate, profile in zip(self.gates, profiles, strict=True))
        return (voxels * (z * y) * x).movedim(-1, 1)


class Fusion(nn.Module):
    """Joins the branches after one stage.

    Each branch is re-weighted along each axis. A convolution compares the two, and sets the share in which
    they are mixed at each voxel. The comparison is kept beside the mixture, since mismatch is what we seek.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.t2_attention, self.dwi_attention = AxisAttention(channels), AxisAttention(channels)
        self.compare = conv_norm(2 * channels, channels)
        self.share = nn.Conv3d(channels, channels, 1)

    def forward(self, t2: Tensor, dwi: Tensor) -> Tensor:
        t2, dwi = self.t2_attention(t2), self.dwi_attention(dwi)
        compared = F.relu_(self.compare(torch.cat([t2, dwi], 1)))
        return compared + torch.lerp(t2, dwi, self.share(compared).sigmoid().to(t2.dtype))
