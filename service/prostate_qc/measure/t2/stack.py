"""How the slices of a T2 agree with their neighbours, in place and in brightness."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from prostate_qc.imaging.volume import Array
from prostate_qc.measure.t2.damage import Finding
from prostate_qc.measure.t2.patches import PATCH_PX, PIXEL_MM, contrast_of
from prostate_qc.measure.t2.view import LEAST_AREA, View

FARTHEST_PX = 26  # 20 mm
LEAST_SLICES = 5
LONE_JUMP = 0.3  # a single step in the stack counts this much: it spoils one pair of slices, not all
NEIGHBOURS_MM = 12.0  # either side, to compare a slice's brightness with
FLAT = 0.25  # of the usual contrast; sound slices keep over 0.4
# Unlikeness of adjacent slices, over that of slices two apart. Sound scans have about 0.45 for both pairings.
EVEN_STEP, UNEVEN = 0.45, 0.45
_TAPER = np.outer(*[np.hanning(PATCH_PX) ** 0.5] * 2).astype(np.float32)
_PER_MM = np.hypot(fft.fftfreq(PATCH_PX, PIXEL_MM)[:, None], fft.rfftfreq(PATCH_PX, PIXEL_MM))
_EDGES = (_PER_MM * np.exp(-((_PER_MM / 0.2) ** 2))).astype(np.float32)  # structures of 3 to 15 mm
_SHAPES = np.subtract(*(np.exp(-2 * (np.pi * mm * _PER_MM) ** 2) for mm in (1.1, 7.5))).astype(np.float32)


def stagger_mm(view: View) -> float:
    """Measure how far a typical slice lies from midway between its neighbours. It needs `LEAST_SLICES`.

    Anatomy that slants moves every slice the same way, and so does not count.
    """
    levels = np.sqrt(np.maximum(np.stack(list(view.patches.values())), 0) / view.signal)
    spectra = fft.rfft2((levels - levels.mean((1, 2), keepdims=True)) * _TAPER)
    across_mm = _across_slices(spectra * _SHAPES) * float(view.image.grid.spacing_mm[2])
    return max(_within_slices_mm(spectra * _EDGES), across_mm)


def _within_slices_mm(spectra: Array) -> float:
    matches = fft.fftshift(fft.irfft2(spectra[1:] * spectra[:-1].conj()), (1, 2))
    near = slice(PATCH_PX // 2 - FARTHEST_PX, PATCH_PX // 2 + FARTHEST_PX + 1)
    steps_mm = PIXEL_MM * np.array([_peak(match[near, near]) for match in matches])
    zigzag_mm = np.median(np.linalg.norm(np.diff(steps_mm, axis=0), axis=1)) / 2
    jump_mm = np.linalg.norm(steps_mm - np.median(steps_mm, 0), axis=1)[2:-2].max(initial=0)
    return float(max(zigzag_mm, LONE_JUMP * jump_mm))


def _across_slices(spectra: Array) -> float:
    """Measure, in slices, a move towards head or foot: it makes pairs of slices alike and unlike by turns."""
    vectors = spectra.reshape(len(spectra), -1)
    vectors = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
    next_to, two_apart = (1 - (vectors[gap:] * vectors[:-gap].conj()).real.sum(1) for gap in (1, 2))
    near, far = np.sort([np.median(next_to[::2]), np.median(next_to[1::2])]) / (np.median(two_apart) + 1e-6)
    return float(np.clip((far - EVEN_STEP) / (1 - EVEN_STEP), 0, 2)) if far - near > UNEVEN else 0.0


def _peak(match: Array) -> Array:
    """Place the highest point between pixels, by a parabola along each axis."""
    row, column = 1 + np.array(np.unravel_index(match[1:-1, 1:-1].argmax(), np.subtract(match.shape, 2)))
    before, top, after = np.stack([match[row - 1 : row + 2, column], match[row, column - 1 : column + 2]], 1)
    return np.array([row, column]) + np.clip(
        (after - before) / (2 * (2 * top - before - after) + 1e-20), -1, 1
    )


def signal_lost(view: View) -> Finding:
    """Find the slice through the gland that has lost the most signal, against those on either side of it.

    A slice that keeps its brightness but shows nothing, being noise or one value, counts as lost too.
    """
    contrasts = np.array([contrast_of(patch) for patch in view.patches.values()])
    if contrasts.max() <= 1e-4 * view.signal:
        return Finding(1.0, round(view.centre[2]))
    means = np.array([patch.mean() for patch in view.patches.values()])
    count = 2 * round(NEIGHBOURS_MM / view.image.grid.spacing_mm[2]) + 1
    kept = means / ndimage.percentile_filter(means, 75, max(count, 3), mode="mirror").clip(1e-3 * view.signal)
    shown = contrasts / np.quantile(contrasts, 0.75).clip(1e-3 * contrasts.max())
    lost = 1 - np.where(shown < FLAT, np.minimum(shown, kept), kept)
    worst = int(np.where(_is_needed(view)[view.around], lost, -np.inf).argmax())
    return Finding(float(np.clip(lost[worst], 0, 1)), int(view.around[worst]))


def _is_needed(view: View) -> NDArray[np.bool_]:
    """Mark every slice but the dark ends of a padded stack or a slab, where those lie clear of the gland.

    The outline alone cannot say, since a blank slice may have cut it short.
    """
    levels = view.image.voxels[:, ::8, ::8].mean((1, 2))
    is_lit = levels >= 0.7 * np.median(levels)
    is_inner = np.logical_or.accumulate(is_lit) & np.logical_or.accumulate(is_lit[::-1])[::-1]
    return is_inner | ndimage.maximum_filter1d(view.areas >= min(LEAST_AREA, view.areas.max()), 3)
