"""The gland's outline on the DWI.

A segmenter expects a gland's shape, and smooths over a dent that gas has made. So it is shown the unwarped
image, and its outline is carried back by the field. It is never shown the T2's outline.
"""

import numpy as np
import torch

from prostate_qc.imaging.displace import carry
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.sampling import offsets_mm, sample
from prostate_qc.measure.segmenter import Segmenter
from prostate_qc.measure.warp.alignment import Alignment, undone
from prostate_qc.measure.warp.images import DwiImage
from prostate_qc.results import PhaseDirection

BELIEVABLE_SIZE = (0.5, 2.0)  # of the T2's outline: no warp that leaves a gland readable changes it more


def first_shift_mm(segmenter: Segmenter, image: DwiImage, gland: Volume) -> Array:
    """Measure from the centre of the T2's outline to that of a rough one on the DWI, in LPS."""
    box = gland.grid
    signal, known = sample(image.channels, image.grid, box, offsets_mm(box, image.channels.device))
    t2, dwi = gland.voxels > 0.5, segmenter.near(signal, known, gland).voxels > 0.5
    if not BELIEVABLE_SIZE[0] < dwi.sum() / t2.sum() < BELIEVABLE_SIZE[1]:
        return np.zeros(3)
    return box.affine[:3, :3] @ (np.argwhere(dwi).mean(0) - np.argwhere(t2).mean(0))[::-1]


def dwi_outline(segmenter: Segmenter, alignment: Alignment, gland: Volume, phase: PhaseDirection) -> Volume:
    """Outline the gland where the alignment's image shows it, on the grid of the T2's outline."""
    box, image = gland.grid, alignment.image
    points_mm = offsets_mm(box, image.channels.device)
    field_mm = sample(alignment.field_mm, alignment.box, box, points_mm, extend=True).movedim(0, -1)
    field_mm = field_mm @ field_mm.new_tensor(alignment.box.axes.T @ box.axes)
    along_mm, spacing_mm = field_mm[..., phase.axis].clone(), float(box.spacing_mm[phase.axis])
    stretch = 1 + torch.gradient(along_mm, spacing=spacing_mm, dim=2 - phase.axis)[0]
    signal, known = sample(image.channels, image.grid, box, points_mm + field_mm)
    outline = segmenter.near(undone(signal, stretch, image.contrast), known, gland)

    carried = carry(outline.voxels, along_mm.cpu().numpy() / spacing_mm, phase.axis)
    field_mm[..., phase.axis] = 0  # what is left is the patient's motion, which is undone by its opposite
    moved = sample(points_mm.new_tensor(carried)[None], box, box, points_mm - field_mm)[0]
    return Volume(moved.clamp(max=1).cpu().numpy(), box.affine)
