"""Patches of the gland where the DWI's signal is piled up or gone.

A patch counts only where the T2 does not explain it: a cyst is bright on both, and a calcification dark. At
the gland's edge, fat that the outline took in is dark too. But it fades into the fat beyond, whereas a void
is darker than the ring of gland round it.

A level is the logarithm of a voxel over its surroundings in the gland. A depth is the blurred outline: a
half at the edge and 1 within. The weights and limits were fitted to simulated 10 mm patches and to sound
scans, of patients that the networks were trained on.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from prostate_qc.imaging.contrast import Contrast
from prostate_qc.measure.sampling import blur, local_mean
from prostate_qc.measure.warp.alignment import Alignment
from prostate_qc.results import Place

DWI_MM, T2_MM, DEPTH_MM, RING_MM, SHADING_MM = 1.2, 1.7, 2.5, 4.5, 10.0  # the widths of the blurs
NOTHING = 0.03  # of the gland's signal: it keeps the logarithm of a void finite
MOST_SHADING = 0.4  # the two scans' coil falloffs differ by this much at most
CRUSHED = 0.3  # tissue squeezed into this share of its length is piled up, whatever its brightness
EDGE_VOID, DEEP_VOID, PILE_UP = 1.18, 0.9, 0.92  # for the scores below
DARKER_THAN_TISSUE = -1.5  # no tumour is as dark on an ADC map, nor any gland at a high b-value
TIP = 0.6  # of the widest slice's area: towards the apex and the base, an outline is less sure
RIM = 0.4  # a patch reaches as far as the level stays beyond this


def largest_fault(alignment: Alignment) -> tuple[float, Place | None]:
    """Give the volume in ml of the largest patch, and where the DWI shows it."""
    signal, known = alignment.pulled_back()
    seen = (known > 0.99) & (alignment.t2_known > 0)
    inside, spacing_mm = (alignment.gland > 0.5) & seen, alignment.box.spacing_mm
    if not inside.any():
        return 0.0, None

    def log_of(image: Tensor, width_mm: float) -> Tensor:
        return (blur(image / image[inside].median().clamp(min=1e-20), width_mm / spacing_mm) + NOTHING).log()

    def around(values: Tensor, width_mm: float) -> Tensor:
        weights = alignment.gland * seen
        return local_mean(values * weights, weights, width_mm / spacing_mm)

    t2 = log_of(alignment.t2.clamp(min=0), T2_MM)
    falloff = around(t2, SHADING_MM)
    t2, level = t2 - falloff, log_of(signal.clamp(min=0), DWI_MM) - falloff
    level -= level[inside].median()
    level -= around(level.clamp(-MOST_SHADING, MOST_SHADING), SHADING_MM)
    bright_t2, dark_t2 = t2.clamp(min=0), -t2.clamp(max=0)
    depth, ring = blur(alignment.gland, DEPTH_MM / spacing_mm), around(level, RING_MM)
    area = inside.sum((1, 2), keepdim=True)
    tip = (TIP - area / area.max()).clamp(min=0)

    void = 1.8 * ring - level + 0.6 * depth - 0.35 * bright_t2 - 0.6 * dark_t2 - tip > EDGE_VOID
    void |= (depth > 0.9) & (-level - 0.35 * bright_t2 - 1.5 * dark_t2 - 2 * tip > DEEP_VOID)
    pile_up = torch.zeros_like(void)
    if alignment.image.contrast is Contrast.LOW_B:
        pile_up = level + 0.3 * depth - 0.6 * bright_t2 - 0.5 * dark_t2 > PILE_UP  # a tumour is dark on T2
    else:  # a bright patch may be a tumour, so pile-up rests on the field alone
        void &= (level < DARKER_THAN_TISSUE) & (bright_t2 < RIM) & (depth > 0.75)
    crushed, near = (alignment.stretch() < CRUSHED) & (depth > 0.6) & seen, (alignment.gland > 0.1) & seen
    patch = max(
        _largest((level < -RIM) & (depth > 0.3) & near, void & inside),
        _largest((level > RIM) & near, pile_up & inside),
        _largest(crushed, crushed),
        key=len,
    )
    return len(patch) * alignment.box.voxel_ml, _place(alignment, patch) if len(patch) else None


def _largest(region: Tensor, seeds: Tensor) -> np.ndarray:
    """List the (z, y, x) of the largest connected part of `region` that holds a seed."""
    if not (region & seeds).any():
        return np.empty((0, 3), int)
    grown = ndimage.binary_dilation(seeds.cpu().numpy(), iterations=3, mask=region.cpu().numpy())
    patches = ndimage.label(grown)[0]
    return np.argwhere(patches == np.bincount(patches[grown]).argmax())


def _place(alignment: Alignment, patch: np.ndarray) -> Place:
    points_mm = alignment.box.to_patient(patch[:, ::-1].astype(float))
    x, y, z = (points_mm + alignment.displacement().voxels[tuple(patch.T)]).mean(0).tolist()
    radius_mm = 10 * (len(patch) * alignment.box.voxel_ml * 3 / (4 * np.pi)) ** (1 / 3)
    return Place(image=alignment.image.name, point_mm=(x, y, z), radius_mm=radius_mm)
