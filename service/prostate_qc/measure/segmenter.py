"""The whole-gland outline on a T2, DWI or ADC volume."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.pair import MAX_EXTENT_MM, upright
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.measure.sampling import (
    box_around,
    network_grid,
    normalised,
    offsets_mm,
    on_grid,
    on_slices,
    sample,
)
from prostate_qc.measure.unet import GlandNetwork

MARGIN_MM = np.array([22.0, 22.0, 12.0])
PLAUSIBLE_ML = (8.0, 600.0)
LEAST_CONFIDENCE = 0.8  # the mean probability inside the outline


class Segmenter:
    def __init__(self, network: GlandNetwork, device: torch.device) -> None:
        self._network, self._device = network, device

    def find(self, image: Volume) -> Volume:
        """Search the whole image, then outline the gland on a box round it."""
        image = upright(image)[0]
        grid = image.grid
        whole = on_slices(
            network_grid(grid.centre_mm, grid.axes, np.minimum(grid.extent_mm, MAX_EXTENT_MM)), grid
        )
        gland = Volume(_one_piece(self._probability(*on_grid(image, whole, self._device))), whole.affine)
        if gland.voxels.max() > 0.5:
            box = box_around(gland, grid.axes, MARGIN_MM)
            gland = Volume(_one_piece(self._probability(*on_grid(image, box, self._device))), box.affine)
        inside = gland.voxels[gland.voxels > 0.5]
        if (
            not PLAUSIBLE_ML[0] <= inside.size * gland.grid.voxel_ml <= PLAUSIBLE_ML[1]
            or inside.mean() < LEAST_CONFIDENCE
        ):
            raise UnusableImage(
                "no_gland", "No prostate was found. It may have been removed, or lie outside the images."
            )
        return gland

    def near(self, dwi: Tensor, dwi_grid: Grid, t2_gland: Volume) -> Volume:
        """The gland in a DWI (2, z, y, x). The T2 says where to look and which piece to keep, and no more."""
        box = t2_gland.grid
        signal, known = sample(dwi, dwi_grid, box, offsets_mm(box, self._device))
        return Volume(_one_piece(self._probability(signal, known), t2_gland.voxels + 0.02), box.affine)

    def _probability(self, image: Tensor, known: Tensor) -> np.ndarray:
        """The mean over the image and its mirror image."""
        inputs = torch.stack([normalised(image, known), known])
        plain, mirrored = self._network(torch.stack([inputs, inputs.flip(-1)])).sigmoid()
        return ((plain + mirrored.flip(-1)) / 2 * known).cpu().numpy()


def _one_piece(probability: np.ndarray, preference: np.ndarray | float = 1.0) -> np.ndarray:
    """Keep the weightiest connected piece with its soft edge, and fill its holes."""
    pieces, count = ndimage.label(probability > 0.5)
    if not count:
        return probability
    weights = np.bincount(pieces.ravel(), (probability**4 * preference).ravel())
    piece = pieces == 1 + weights[1:].argmax()
    filled = ndimage.binary_fill_holes(piece, ndimage.generate_binary_structure(2, 1), axes=(1, 2))
    kept = np.where(filled & ~piece, np.float32(0.75), probability)
    return np.where(filled, kept, np.minimum(kept, 0.499) * ndimage.maximum_filter(piece, (3, 5, 5)))
