"""Patches of the gland where the DWI's signal is piled up or gone.

A patch counts only where the T2 does not explain it: a cyst is bright on both, and a calcification dark.
"""

import numpy as np
from scipy import ndimage

from prostate_qc.measure.alignment import Alignment
from prostate_qc.measure.sampling import blur

VOID = 0.36  # of the gland's median signal, and of what the T2 predicts
PILE_UP = 1.7
CRUSHED = 0.3  # tissue squeezed into this share of its length


def largest_fault_ml(alignment: Alignment, *, t2_weighted: bool) -> float:
    """Unless `t2_weighted`, a bright patch may be a tumour, so pile-up rests on the field alone."""
    signal, known = alignment.pulled_back()
    seen = (known > 0.99) & (alignment.t2_known > 0)
    inside = (blur(alignment.gland, (1.0, 1.0, 0.6)) > 0.75) & seen
    if not inside.any():
        return 0.0
    level = signal / signal[inside].median().clamp(min=1e-20)
    t2 = blur(alignment.t2, (0.8, 0.8, 0.3))
    unexplained = level / (t2 / t2[inside].median()).clamp(min=0.1) ** 0.8
    void = (level < VOID) & (unexplained < VOID * 1.2)
    pile_up = alignment.stretch() < CRUSHED
    if t2_weighted:
        pile_up |= (level > PILE_UP) & (unexplained > PILE_UP)
    sizes = (
        np.bincount(ndimage.label((fault & inside).cpu().numpy())[0].ravel())[1:] for fault in (void, pile_up)
    )
    return max(size.max(initial=0) for size in sizes) * alignment.box.voxel_ml
