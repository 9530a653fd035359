"""The T2's network at work on a scan."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from scipy import ndimage

from prostate_qc.measure.t2.damage import KINDS, Damage, over_the_gland
from prostate_qc.measure.t2.network import ARTEFACT_SCALE, BLUR_SCALE_MM, NOISE_SCALE, T2Network, unsquashed
from prostate_qc.measure.t2.patches import signal_of
from prostate_qc.measure.t2.view import View

RIM = 0.35  # the weight of the cells beside the gland, where a reader looks for spread through the capsule


class T2Reader:
    """Runs in float32, on each patch and its mirror image."""

    def __init__(self, weights: Path, device: torch.device) -> None:
        network = T2Network()
        network.load_state_dict(load_file(weights))
        self._network, self._device = network.to(device).eval(), device

    def read(self, view: View) -> Damage:
        """Estimate the artefact, the noise and the blur in the gland."""
        patches = torch.from_numpy(
            np.stack([view.patches[z] / signal_of(view.patches[z]) for z in view.read])
        )
        plain, mirrored = (self._network(each.to(self._device)) for each in (patches, patches.flip(-1)))
        cover = view.cover[view.read]
        weights = np.maximum(cover, RIM * ndimage.maximum_filter(cover, (1, 3, 3)))[:, 1:-1, 1:-1] + 1e-6

        def in_gland(one: torch.Tensor, other: torch.Tensor, scale: float) -> np.ndarray:
            cells = unsquashed((one + other.flip(-1)) / 2, scale).cpu().numpy()[:, 1:-1, 1:-1]
            return np.average(cells, (1, 2), weights)

        artefact = in_gland(plain.artefact, mirrored.artefact, ARTEFACT_SCALE)
        noise = in_gland(plain.noise, mirrored.noise, NOISE_SCALE)
        blur_mm = unsquashed((plain.blur + mirrored.blur) / 2, BLUR_SCALE_MM).cpu().numpy()
        kinds = ((plain.kinds + mirrored.kinds) / 2).softmax(1).cpu().numpy()
        return Damage(
            over_the_gland(artefact, view.read),
            over_the_gland(noise, view.read),
            over_the_gland(blur_mm, view.read),
            dict(zip(KINDS, np.average(kinds, 0, artefact**2 + 1e-9).tolist(), strict=True)),
        )
