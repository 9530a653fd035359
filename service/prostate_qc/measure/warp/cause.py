"""What a warp looks like.

A field is steepest near its source. Gas lies just behind the gland, so its warp is steep at the back. An
implant lies far to the side, so its warp is broad, steepens towards a hip, and takes the signal there.
"""

import numpy as np

from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.results import Cause

BEHIND = 0.17  # where the steepness is centred, in radii of the gland
ASIDE = 0.17
BOTH_SIDES = 0.06  # how much more of it lies out at the sides than at the front and back
BROAD = 0.15  # the share of the field's variance that a quadratic leaves unexplained
DARK = 0.1  # signal beside the gland, over that in it


def likely_cause(warp_mm: Volume, gland: Volume, pair: Pair) -> Cause:
    """`warp_mm` is the displacement along the phase axis, on the gland's grid."""
    inside = gland.voxels > 0.5
    points = gland.grid.to_patient(np.argwhere(inside)[:, ::-1].astype(float))
    centre_mm, radii_mm = points.mean(0), np.sqrt(5) * points.std(0) + 1e-3
    place = (points - centre_mm) / radii_mm
    slopes = np.gradient(warp_mm.voxels, *warp_mm.grid.spacing_mm[::-1])
    steepness = np.square(slopes).sum(0)[inside] + 1e-12
    aside, behind, _ = np.average(place, 0, steepness)
    if behind > max(BEHIND, 0.6 * abs(aside)):
        return Cause.RECTAL_GAS

    values = warp_mm.voxels[inside]
    terms = np.column_stack([np.ones(len(place)), place, place**2, place * np.roll(place, 1, 1)])
    broad = np.var(values - terms @ np.linalg.lstsq(terms, values, rcond=None)[0]) < BROAD * values.var()
    sides, ends, _ = np.average(place**2, 0, steepness)
    lateral = max(abs(aside) / ASIDE, (sides - ends) / BOTH_SIDES)
    if broad and lateral > (0.5 if _has_dark_side(pair, centre_mm, radii_mm) else 1):
        return Cause.IMPLANT
    return Cause.UNCLEAR


def _has_dark_side(pair: Pair, centre_mm: Array, radii_mm: Array) -> bool:
    """Whether the DWI has next to no signal towards either hip."""
    levels = []
    for side in (0, -1, 1):
        middle_mm = centre_mm + np.array([side * (radii_mm[0] + 32), 0, 0])
        block = Grid.around(middle_mm, np.eye(3), np.full(3, 3.0), (9, 9, 9))
        covered = pair.covered.resampled(block).voxels > 0.99
        levels.append(pair.low.resampled(block).voxels[covered].mean() if covered.any() else np.nan)
    return any(level < DARK * levels[0] for level in levels[1:])
