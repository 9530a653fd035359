"""Patches of the gland where the DWI's signal is piled up or gone.

A patch counts only where the T2 does not explain it: a cyst is bright on both, and a calcification dark.
"""

import numpy as np
from scipy import ndimage
from torch import Tensor

from prostate_qc.imaging.contrast import Contrast
from prostate_qc.measure.sampling import blur, local_mean
from prostate_qc.measure.warp.alignment import Alignment
from prostate_qc.results import Place

VOID = 0.36  # of the gland's median signal, and of what the T2 predicts
PILE_UP = 1.7
CRUSHED = 0.3  # tissue squeezed into this share of its length
SHADING_MM, MOST_SHADING = 10.0, 1.45  # the two scans' coil falloffs differ this smoothly, and this much
SURELY_GLAND = 0.995  # a dark patch that reaches no such voxel may be fat that the outline took in


def largest_fault(alignment: Alignment) -> tuple[float, Place | None]:
    """Unless `t2_weighted`, a bright patch may be a tumour, so pile-up rests on the field alone."""
    signal, known = alignment.pulled_back()
    seen = (known > 0.99) & (alignment.t2_known > 0)
    inside = (blur(alignment.gland, (1.0, 1.0, 0.6)) > 0.75) & seen
    if not inside.any():
        return 0.0, None
    level = signal / signal[inside].median().clamp(min=1e-20)
    t2 = blur(alignment.t2, (0.8, 0.8, 0.3))
    unexplained = level / (t2 / t2[inside].median()).clamp(min=0.1) ** 0.8
    shading = unexplained.clamp(1 / MOST_SHADING, MOST_SHADING).log()
    shading = local_mean(shading * inside, inside.float(), SHADING_MM / alignment.box.spacing_mm)
    unexplained = unexplained / shading.exp()

    void = (level < VOID) & (unexplained < VOID * 1.2)
    pile_up = alignment.stretch() < CRUSHED
    if alignment.image.contrast is Contrast.LOW_B:
        pile_up |= (level > PILE_UP) & (unexplained > PILE_UP)
    sure = alignment.gland >= alignment.gland[inside].median().clamp(max=SURELY_GLAND)
    return max(
        _largest(void & inside, sure), _largest(pile_up & inside, inside)
    ) * alignment.box.voxel_ml, None


def _largest(fault: Tensor, reaching: Tensor) -> int:
    """The voxels of the largest connected patch that reaches into `reaching`."""
    patches = ndimage.label(fault.cpu().numpy())[0]
    return int(np.bincount(patches.ravel())[patches[(fault & reaching).cpu().numpy()]].max(initial=0))
