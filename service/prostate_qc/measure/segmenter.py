"""The whole-gland outline on a T2, DWI or ADC volume."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.orientation import upright
from prostate_qc.imaging.pair import MAX_EXTENT_MM
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.device import autocast
from prostate_qc.measure.sampling import (
    blur,
    box_around,
    network_grid,
    normalised,
    offsets_mm,
    on_grid,
    on_slices,
)
from prostate_qc.measure.unet import GlandNetwork

MARGIN_MM = np.array([22.0, 22.0, 12.0])  # enough to show bladder and rectum, as the training crops did
CENTRAL_MM = 60.0  # a candidate this far from the image's centre counts half
ELSEWHERE = 0.02  # what a voxel outside the T2's outline counts, so that a shifted gland is still found
SHARPNESS = 12  # to this power a probability of 0.8 counts for 7 %, so a sure piece beats a large, vague one
# This found 11 of 14 simulated treated glands that were missed at first, and none in 16 pelvises without one.
TEXTURE_MM, MORE_TEXTURE = np.array([6.0, 6.0, 0.0]), 1.5
SOFT_EDGE = (1, 2, 2)  # voxels along z, y and x: 3 mm
FILLED = np.float32(0.75)  # a hole is inside the outline, but unsure
SMALLEST_ML, LARGEST_ML = 8.0, 600.0  # about half the smallest and three times the largest simulated gland
# The least mean probability inside the outline, by volume: a small gland is mostly soft edge. It lies
# between simulated pelvises with and without a gland.
LEAST_CONFIDENCE = ((15.0, 150.0), (0.79, 0.88))


class Segmenter:
    """The trained U-Net at work."""

    def __init__(self, network: GlandNetwork, device: torch.device) -> None:
        self._network, self._device = network, device

    def find(self, image: Volume) -> Volume:
        """Outline the gland, or raise `UnusableImage`.

        A treated gland can be as even as urine. So if none is found, the image's texture is made stronger.
        """
        image = upright(image)
        if gland := self._plausible(image) or self._plausible(_textured(image)):
            return gland
        text = "No prostate was found. It may have been removed, or lie outside the images."
        raise UnusableImage("no_gland", text)

    def near(self, signal: Tensor, known: Tensor, t2_gland: Volume) -> Volume:
        """Outline the gland in a DWI on the grid of the T2's outline, which only says which piece to keep."""
        return Volume(_one_piece(self._glance(signal, known), t2_gland.voxels + ELSEWHERE), t2_gland.affine)

    def _plausible(self, image: Volume) -> Volume | None:
        """Search the whole image, then outline the gland on a box round it."""
        gland = self._search(image)
        if gland.voxels.max() > 0.5:
            box = box_around(gland, image.grid.axes, MARGIN_MM)
            gland = Volume(_one_piece(self._outline(*on_grid(image, box, self._device))), box.affine)
        inside = gland.voxels[gland.voxels > 0.5]
        volume_ml = inside.size * gland.grid.voxel_ml
        is_sized = SMALLEST_ML <= volume_ml <= LARGEST_ML
        return gland if is_sized and inside.mean() >= np.interp(volume_ml, *LEAST_CONFIDENCE) else None

    def _search(self, image: Volume) -> Volume:
        grid = image.grid
        whole = network_grid(grid.centre_mm, grid.axes, np.minimum(grid.extent_mm, MAX_EXTENT_MM))
        whole = on_slices(whole, grid)
        probability = self._glance(*on_grid(image, whole, self._device))
        central = 1 / (1 + (offsets_mm(whole).norm(dim=-1).numpy() / CENTRAL_MM) ** 2)
        return Volume(_one_piece(probability, central), whole.affine)

    def _glance(self, voxels: Tensor, known: Tensor) -> Array:
        """Look once, at lower precision: enough to place a box, and for the DWI's coarser edges."""
        inputs = torch.stack([normalised(voxels, known), known])
        with autocast(self._device):
            logits = self._network(inputs[None])[0]
        return (logits.sigmoid() * known).cpu().numpy()

    def _outline(self, voxels: Tensor, known: Tensor) -> Array:
        """Average the probability over the image and its mirror image."""
        inputs = torch.stack([normalised(voxels, known), known])
        plain, mirrored = self._network(torch.stack([inputs, inputs.flip(-1)])).sigmoid()
        return ((plain + mirrored.flip(-1)) / 2 * known).cpu().numpy()


def _textured(image: Volume) -> Volume:
    voxels = torch.from_numpy(image.voxels).clamp(min=0)
    detail = voxels - blur(voxels, TEXTURE_MM / image.grid.spacing_mm)
    return Volume((voxels + MORE_TEXTURE * detail).clamp(min=0).numpy(), image.affine)


def _one_piece(probability: Array, preference: Array | float = 1.0) -> Array:
    """Keep the most confident connected piece with its soft edge, and fill its holes."""
    pieces, count = ndimage.label(probability > 0.5)
    if not count:
        return probability
    found = pieces > 0
    weights = probability[found] ** SHARPNESS * np.broadcast_to(preference, found.shape)[found]
    best = int(np.bincount(pieces[found], weights).argmax())
    tight = ndimage.find_objects(pieces, best)[-1]
    box = tuple(
        slice(max(at.start - edge, 0), at.stop + edge) for at, edge in zip(tight, SOFT_EDGE, strict=True)
    )
    piece, near = pieces[box] == best, probability[box]
    filled = ndimage.binary_fill_holes(piece, ndimage.generate_binary_structure(2, 1)[None])
    edge = np.minimum(near, 0.499) * ndimage.maximum_filter(piece, [2 * each + 1 for each in SOFT_EDGE])
    kept = np.zeros_like(probability)
    kept[box] = np.where(piece, near, np.where(filled, FILLED, edge))
    return kept
