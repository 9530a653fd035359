"""The trained networks, loaded once, and all that they measure on a pair."""

from pathlib import Path

import numpy as np
import torch

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair, prepare_pair
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.bundle import (
    DEFAULT_BUNDLE,
    DISPLACEMENT,
    PROTONET,
    SEGMENTER,
    T2,
    bundle_file,
    bundle_version,
)
from prostate_qc.measure.device import choose_device, placed
from prostate_qc.measure.measurements import Measurements
from prostate_qc.measure.protonet.embedder import Embedder
from prostate_qc.measure.sampling import NETWORK_SPACING_MM
from prostate_qc.measure.segmenter import Segmenter
from prostate_qc.measure.t2.damage import Damage
from prostate_qc.measure.t2.reader import T2Reader
from prostate_qc.measure.t2.view import View
from prostate_qc.measure.unet import GlandNetwork
from prostate_qc.measure.warp.measurement import measure_warp
from prostate_qc.measure.warp.network import WarpNetwork


class Models:
    """The networks of one bundle, verified and on one device."""

    def __init__(self, bundle: Path = DEFAULT_BUNDLE, device: str = "auto") -> None:
        self.version = bundle_version(bundle)
        self.device = choose_device(device)
        self._segmenter = Segmenter(
            placed(GlandNetwork(), self.device, bundle_file(bundle, SEGMENTER)), self.device
        )
        self._warp_network = placed(WarpNetwork(), self.device, bundle_file(bundle, DISPLACEMENT))
        self._embedder = Embedder(bundle_file(bundle, PROTONET), self.device)
        self._t2_reader = T2Reader(bundle_file(bundle, T2), self.device)

    def warm_up(self) -> None:
        """Run every network once, so that the first exam does not pay for their set-up."""
        grid = Grid.around(np.zeros(3), np.eye(3), NETWORK_SPACING_MM, (24, 64, 64))
        voxels = np.zeros(grid.shape, np.float32)
        voxels[6:18, 18:46, 16:48] = 1
        block = Volume(voxels, grid.affine)
        self.measure(prepare_pair(block, Diffusion({0: block})), block)
        self.read_t2(View(block, block))

    @torch.inference_mode()
    def find_gland(self, image: Volume) -> Volume:
        """Give the gland's probability, on a box round it. Raises `UnusableImage` if there is none."""
        return self._segmenter.find(image)

    @torch.inference_mode()
    def read_t2(self, view: View) -> Damage:
        """Estimate the artefact, the noise and the blur in a T2's gland."""
        return self._t2_reader.read(view)

    @torch.inference_mode()
    def measure(self, pair: Pair, gland: Volume) -> tuple[Measurements, Maps]:
        """Measure a pair's warp and embed it. `gland` is what `find_gland` gave for its T2."""
        measured, maps = measure_warp(self._segmenter, self._warp_network, pair, gland, self.device)
        with_embedding = {"model_version": self.version, "embedding": self.embed(pair, gland)}
        return measured.model_copy(update=with_embedding), maps

    def embed(self, pair: Pair, gland: Volume) -> list[float]:
        """Give the prototypical network's embedding of a pair."""
        return self._embedder.embed(pair, gland)

    def grad_cam(self, pair: Pair, gland: Volume, prototypes: Array) -> Volume:
        """Map, from 0 to 1, what draws the scan to the worse of two prototypes, (2, d)."""
        return self._embedder.grad_cam(pair, gland, prototypes)
