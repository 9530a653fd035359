"""The square round the gland that the T2's network sees, at one pixel size and one brightness."""

import numpy as np
from PIL import Image

from prostate_qc.imaging.volume import Array

PATCH_PX = 128
PIXEL_MM = 0.75  # shows what a reader needs, and hides the finest grain, which differs most between makers
PATCH_MM = PATCH_PX * PIXEL_MM
CELLS = 8  # along each side of the network's maps
_MIDDLE = slice(40, 88)  # 36 mm, most of it gland


def patch_of(
    image: Array, centre_px: Array, pixel_mm: Array, side_mm: float = PATCH_MM, count: int = PATCH_PX
) -> Array:
    """Resample a slice round `centre_px`. That and `pixel_mm` are (x, y). It is mirrored beyond its edges."""
    half = side_mm / 2 / pixel_mm
    first, last = centre_px + 0.5 - half, centre_px + 0.5 + half
    margin = int(np.ceil(max(0, *-first, *(last - image.shape[::-1]))))
    padded = np.pad(image, margin, "symmetric") if margin else image
    (left, top), (right, bottom) = np.maximum(first + margin, 0), last + margin
    picture = Image.fromarray(np.ascontiguousarray(padded, np.float32))
    return np.asarray(picture.resize((count, count), Image.Resampling.BICUBIC, (left, top, right, bottom)))


def signal_of(patch: Array) -> float:
    """Give the brightness that a patch is judged against: its middle's, unless that is nearly black."""
    return max(float(patch[_MIDDLE, _MIDDLE].mean()), 0.4 * float(patch.mean()), 1e-12)


def contrast_of(patch: Array) -> float:
    """Give the spread of a patch's 6 mm blocks, in which noise has averaged out."""
    low, high = np.quantile(patch.reshape(16, 8, 16, 8).mean((1, 3)), [0.1, 0.9])
    return float(high - low)
