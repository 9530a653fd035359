"""AutoIQ's segmentation factor: how far the gland's outline on DWI departs from that on T2.

Each outline is centred on its own centroid, so a shift alone scores nothing. The factor is
sqrt(Σ (r_T2 − r_DWI)² / area_T2) over 360 angles and has no unit: circles of radii R and R + δ give
δ·sqrt(360/π)/R.
"""

from collections.abc import Sequence

import numpy as np
from contourpy import contour_generator
from scipy.ndimage import uniform_filter1d

from prostate_qc.imaging.volume import Array

ANGLES, SMOOTHING_SAMPLES = 360, 5  # as in the code of AutoIQ's authors
_ANGLES_RAD = (np.arange(ANGLES) + 0.5) * 2 * np.pi / ANGLES
_NORMALS = np.column_stack([-np.sin(_ANGLES_RAD), np.cos(_ANGLES_RAD)])


def slice_factor(t2: Array, dwi: Array, pixel_mm: float | tuple[float, float]) -> float | None:
    """Compare two probability maps (y, x), outlined at 0.5. None unless both show a gland.

    `pixel_mm` is one spacing, or those along x and y.
    """
    if t2.max() <= 0.5 or dwi.max() <= 0.5:
        return None
    (t2_outline, area_mm2), (dwi_outline, _) = _outline(t2, pixel_mm), _outline(dwi, pixel_mm)
    return float(np.sqrt(np.sum((_radii_mm(t2_outline) - _radii_mm(dwi_outline)) ** 2) / area_mm2))


def scan_factor(factors: Sequence[float | None], drop: int) -> float | None:
    """Average the measured slices but `drop` at each end. A short gland keeps its middle slices."""
    measured = [factor for factor in factors if factor is not None]
    if not measured:
        return None
    drop = min(drop, (len(measured) - 1) // 2)
    return float(np.mean(measured[drop : len(measured) - drop]))


def _outline(probability: Array, pixel_mm: float | tuple[float, float]) -> tuple[Array, float]:
    """The largest closed outline, as sub-pixel points (n, 2) in mm from its centroid, and its area."""
    lines = contour_generator(z=np.pad(probability.astype(float), 1), line_type="Separate").lines(0.5)
    points = max((np.asarray(line) * pixel_mm for line in lines), key=lambda line: abs(_wedges(line).sum()))
    wedges = _wedges(points)
    centroid = wedges @ (points[:-1] + points[1:]) / (3 * wedges.sum())
    return points - centroid, abs(float(wedges.sum()))


def _wedges(points: Array) -> Array:
    """The signed area of the triangle between the origin and each edge."""
    return (points[:-1, 0] * points[1:, 1] - points[1:, 0] * points[:-1, 1]) / 2


def _radii_mm(outline: Array) -> Array:
    """Where each ray from the origin last leaves the outline; 0 for a ray that misses a crescent."""
    across = _NORMALS @ outline.T
    is_left = across > 0
    ray, edge = np.divmod(np.flatnonzero(is_left[:, :-1] != is_left[:, 1:]), len(outline) - 1)
    radii = np.zeros(ANGLES)
    np.maximum.at(radii, ray, 2 * _wedges(outline)[edge] / (across[ray, edge + 1] - across[ray, edge]))
    return uniform_filter1d(radii, SMOOTHING_SAMPLES, mode="wrap")
