"""A few numbers that stand for what a slice shows, so that planning can compare series without pixels."""

from base64 import b64decode, b64encode
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from prostate_qc.imaging.volume import Array

SIDE = 10  # blocks; at 10 mm each they average noise away, and still show a warp that matters
FIELD_MM = 100  # round the image's centre, where the prostate is planned


def sketch_of(plane: np.ndarray, pixel_mm: tuple[float, float]) -> str:
    """Average the middle of a slice in blocks, and encode those as text. Empty for a tiny image."""
    if min(plane.shape) < SIDE:
        return ""
    rows, columns = _edges(plane.shape[0], pixel_mm[1]), _edges(plane.shape[1], pixel_mm[0])
    middle = plane[rows[0] : rows[-1], columns[0] : columns[-1]].astype(np.float32)
    sums = np.add.reduceat(np.add.reduceat(middle, rows[:-1] - rows[0]), columns[:-1] - columns[0], axis=1)
    means = sums / np.outer(rows[1:] - rows[:-1], columns[1:] - columns[:-1])
    return b64encode(np.sqrt(means.clip(0, 2**31)).astype("<f2").tobytes()).decode()  # roots fit 16 bits


def blocks_of(sketch: str) -> Array:
    """Decode a sketch to its blocks' mean stored values."""
    return np.frombuffer(b64decode(sketch), "<f2").astype(np.float32) ** 2


@lru_cache(maxsize=64)
def _edges(size: int, pixel_mm: float) -> NDArray[np.int_]:
    """Give the indices at which the blocks begin and the last ends. Each has a pixel at least."""
    width = np.clip(FIELD_MM / pixel_mm, SIDE, size)
    return np.floor((size + width * np.linspace(-1, 1, SIDE + 1)) / 2 + 0.501).astype(int)
