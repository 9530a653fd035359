"""AutoIQ's registration factor: the displacement in the gland that a slice's rigid motion leaves over."""

import numpy as np
from numpy.typing import NDArray

from prostate_qc.imaging.volume import Array

FEWEST_PIXELS = 4  # with fewer, a shift and a turn explain nearly anything


def slice_factor_mm(field_mm: Array, inside: NDArray[np.bool_], pixel_mm: float) -> float | None:
    """Take the root mean square of an in-plane field (y, x, 2) over `inside`, less its shift and turn."""
    if inside.sum() < FEWEST_PIXELS:
        return None
    rows, columns = np.nonzero(inside)
    before = (columns + 1j * rows) * pixel_mm
    after = before + field_mm[inside] @ np.array([1, 1j])
    before, after = before - before.mean(), after - after.mean()
    turn = np.exp(1j * np.angle(np.vdot(before, after)))
    return float(np.sqrt(np.mean(np.abs(after - turn * before) ** 2)))
