"""The trained prototypical network at work: a pair's embedding, and where the network looked."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.protonet.layers import SPACE
from prostate_qc.measure.protonet.network import Architecture, Encoding, ProtoNet
from prostate_qc.measure.sampling import blur, on_grid

CAM_STAGE = 1  # later stages have only a few voxels across the gland


def crop_around(gland: Volume, t2: Volume, design: Architecture) -> Grid:
    """The network's crop: along the T2's axes, centred on the gland."""
    centre = np.argwhere(gland.voxels > 0.5).mean(0)[::-1]
    return design.crop(gland.grid.to_patient(centre), t2.grid.axes)


def soft_outline(gland: Volume) -> Volume:
    """1 in the gland, fading over the 8 mm round it."""
    inside = torch.from_numpy(gland.voxels)
    return Volume((3 * blur(inside, 3 / gland.grid.spacing_mm)).clamp(max=1).numpy(), gland.affine)


def cropped(t2: Volume, dwi: Volume, gland: Volume, crop: Grid, device: torch.device | None = None) -> Tensor:
    """The network's input (3, z, y, x)."""
    outline = torch.from_numpy(soft_outline(gland).resampled(crop).voxels).to(device)
    return torch.stack([on_grid(t2, crop, device)[0], on_grid(dwi, crop, device)[0], outline])


class Embedder:
    """Runs in float32 on every device, so that stored embeddings stay comparable across workers."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self._device = device
        self._network = ProtoNet.load(path).to(device).requires_grad_(False)

    @torch.inference_mode()
    def embed(self, pair: Pair, gland: Volume) -> list[float]:
        """A unit vector."""
        crop = crop_around(gland, pair.t2, self._network.design)
        return F.normalize(self._encode(pair, gland, crop).embedding)[0].tolist()

    @torch.enable_grad()
    def grad_cam(self, pair: Pair, gland: Volume, prototypes: Array) -> Volume:
        """From 0 to 1, what draws the scan from the better prototype to the worse; `prototypes` is (2, d)."""
        design = self._network.design
        crop = crop_around(gland, pair.t2, design)
        encoding = self._encode(pair, gland, crop)
        better, worse = F.cosine_similarity(encoding.embedding, encoding.embedding.new_tensor(prototypes))
        features = encoding.fused[CAM_STAGE]
        (gradient,) = torch.autograd.grad(worse - better, features)
        heat = (gradient.mean(SPACE, keepdim=True) * features.detach()).sum(1)[0].relu()
        affine = crop.affine @ np.diag([*design.stride(CAM_STAGE)[::-1], 1])
        return Volume((heat / heat.max().clamp(min=1e-20)).cpu().numpy(), affine)

    def _encode(self, pair: Pair, gland: Volume, crop: Grid) -> Encoding:
        images = cropped(pair.t2, pair.high, gland, crop, self._device)[None].requires_grad_(
            torch.is_grad_enabled()
        )
        b_index = torch.tensor([self._network.design.b_index(pair.high_b)], device=self._device)
        return self._network(images, b_index)
