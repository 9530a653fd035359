"""A few numbers that stand for what a slice shows, so that planning can compare series without pixels."""

from base64 import b64decode, b64encode

import numpy as np

from prostate_qc.imaging.volume import Array

SIDE = 10  # blocks; at 10 mm each they average noise away, and still show a warp that matters
FIELD_MM = 100  # round the image's centre, where the prostate is planned


def sketch_of(plane: np.ndarray, pixel_mm: tuple[float, float]) -> str:
    """Average the middle of a slice in blocks, and encode those as text. Empty for a tiny image."""
    if min(plane.shape) < SIDE:
        return ""
    rows, columns = (
        np.rint((size + np.linspace(-1, 1, SIDE + 1) * np.clip(FIELD_MM / mm, SIDE, size)) / 2 + 1e-3).astype(
            int
        )
        for size, mm in zip(plane.shape, pixel_mm[::-1], strict=True)
    )
    middle = plane[: rows[-1], : columns[-1]]
    sums = np.add.reduceat(np.add.reduceat(middle[rows[0] :], rows[:-1] - rows[0], 0, float), columns[:-1], 1)
    means = sums / np.outer(np.diff(rows), np.diff(columns))
    return b64encode(np.sqrt(means.clip(0, 2**31)).astype("<f2").tobytes()).decode()  # roots fit 16 bits


def blocks_of(sketch: str) -> Array:
    """Decode a sketch to its blocks' mean stored values."""
    return np.frombuffer(b64decode(sketch), "<f2").astype(np.float32) ** 2
