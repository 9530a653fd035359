"""What a warp looks like.

A field is steepest near its source, and fades with distance. Gas lies just behind the gland, so its warp is
steep at the back and calm at the front. An implant lies far to the side, so its warp is broad, has the shape
of a dipole's at a hip, and takes the signal there. A field that fits neither is `unclear`.
"""

from itertools import product

import numpy as np

from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.results import Cause

# Each limit lets through nearly all simulated fields of its own cause, on the patients that were trained on.
BEHIND = 0.17  # where the steepness is centred, in radii of the gland
CALM_FRONT = 0.6  # the slope in the front half, over that in the back third
ASIDE = 0.22
BOTH_SIDES = 0.08  # how much more of the steepness lies out at the sides than at the front and back
BROAD = 0.15  # the share of the field's variance that a quadratic leaves unexplained
LIKE_HIP = 0.4  # the same for a dipole at each hip
WITH_DARK_SIDE = 0.6  # this much of either lateral limit is enough where signal is lost too
DARK = 0.1  # signal beside the gland, over that in it
# Where a hip may lie: mm beyond the gland's side, behind its centre, and above it.
HIPS_MM = tuple(product((35, 65), (-15, 5), (-10, 8, 26)))
IMPLANT_RADIUS_MM = 15.0
BESIDE_MM = 32.0  # from the gland's side to the muscle on the hip's inner wall
MOST_POINTS = 1500  # enough for fits of ten terms


def likely_cause(warp_mm: Volume, gland: Volume, pair: Pair) -> Cause:
    """Name the cause of a warp. `warp_mm` is the displacement along the phase axis, on the gland's grid."""
    inside = gland.voxels > 0.5
    some = slice(None, None, 1 + int(inside.sum()) // MOST_POINTS)
    points = gland.grid.to_patient(np.argwhere(inside)[:, ::-1].astype(float))
    centre_mm, radii_mm = points.mean(0), np.sqrt(5) * points.std(0) + 1e-3
    place = (points - centre_mm) / radii_mm
    slopes = np.gradient(warp_mm.voxels, *warp_mm.grid.spacing_mm[::-1])
    steepness = np.square(slopes).sum(0)[inside] + 1e-12
    aside, behind, _ = np.average(place, 0, steepness)
    front, back = (
        steepness[part].mean() for part in (place[:, 1] <= 0, place[:, 1] >= place[:, 1].max() / 3)
    )
    if behind > max(BEHIND, 0.6 * abs(aside)) and np.sqrt(front / back) < CALM_FRONT:
        return Cause.RECTAL_GAS

    sides, ends, _ = np.average(place**2, 0, steepness)
    lateral = max(abs(aside) / ASIDE, (sides - ends) / BOTH_SIDES)
    values, place = warp_mm.voxels[inside][some], place[some]
    if (
        lateral < WITH_DARK_SIDE
        or _unexplained(values, place, place**2, place * np.roll(place, 1, 1)) > BROAD
    ):
        return Cause.UNCLEAR
    unlike_hip = min(
        _unexplained(
            values, *(_dipole(place * radii_mm - (side * (radii_mm[0] + x), y, z)) for side in (-1, 1))
        )
        for x, y, z in HIPS_MM
    )
    if unlike_hip < LIKE_HIP and (lateral > 1 or _has_dark_side(pair, centre_mm, radii_mm)):
        return Cause.IMPLANT
    return Cause.UNCLEAR


def _dipole(from_source_mm: Array) -> Array:
    """Give the field of a ball of metal, in a main field that runs from foot to head."""
    squared = np.square(from_source_mm).sum(1) + IMPLANT_RADIUS_MM**2
    return (3 * from_source_mm[:, 2] ** 2 / squared - 1) * (IMPLANT_RADIUS_MM**2 / squared) ** 1.5


def _unexplained(values: Array, *terms: Array) -> float:
    design = np.column_stack([np.ones(len(values)), *terms])
    left = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
    return float(left.var() / (values.var() + 1e-12))


def _has_dark_side(pair: Pair, centre_mm: Array, radii_mm: Array) -> bool:
    """Tell whether the DWI has next to no signal towards either hip."""
    levels = []
    for side in (0, -1, 1):
        middle_mm = centre_mm + np.array([side * (radii_mm[0] + BESIDE_MM), 0, 0])
        block = Grid.around(middle_mm, np.eye(3), np.full(3, 3.0), (9, 9, 9))
        covered = pair.covered.resampled(block).voxels > 0.99
        levels.append(pair.low.resampled(block).voxels[covered].mean() if covered.any() else np.nan)
    return any(level < DARK * levels[0] for level in levels[1:])
