"""How far one image's edges lie from another's, and how alike they are once that is undone."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from prostate_qc.checks.dwi.box import Box
from prostate_qc.checks.dwi.image import Image
from prostate_qc.imaging.volume import Array

FARTHEST_SLICE_MM = 13.0  # through the slices; a larger shift reads as other content
LEAST_CLARITY = 0.1  # edges that run on less than this from slice to slice are mostly noise


@dataclass(frozen=True)
class Overlap:
    """`shift_mm` runs along z, y and x. `likeness` is a correlation: 1 for the same edges, 0 for others."""

    shift_mm: Array
    likeness: float


def in_plane(products: np.ndarray, box: Box) -> Overlap:
    """Find the best shift from a slice's `Image.edges` times the conjugate of another's."""
    return _peak(fft.ifft2(products).real[None], box)


def between(image: Image, other: Image) -> Overlap:
    """Find the shift in three dimensions that lays one image on the other.

    The likeness is a share of that between neighbouring slices, so that noise does not lower it.
    """
    box, conjugate = image.box, other.edges.conj()
    depth = box.grid.shape[0]
    reach = min(int(FARTHEST_SLICE_MM / box.grid.spacing_mm[2]), (depth - 1) // 2)
    products = [
        (image.edges[max(lag, 0) : depth + min(lag, 0)] * conjugate[max(-lag, 0) : depth - max(lag, 0)]).mean(
            0
        )
        for lag in (*range(reach + 1), *range(-reach, 0))
    ]
    found = _peak(fft.ifft2(np.array(products)).real, box)
    clarity = np.sqrt(image.clarity * other.clarity)
    return replace(found, likeness=float(found.likeness / max(clarity, LEAST_CLARITY)))


def _peak(correlation: Array, box: Box) -> Overlap:
    """Locate the top of a circular correlation, between voxels by a parabola through its neighbours."""
    top = np.unravel_index(correlation.argmax(), correlation.shape)
    shift = []
    for axis, (at, count) in enumerate(zip(top, correlation.shape, strict=True)):
        line = np.moveaxis(correlation, axis, -1)[top[:axis] + top[axis + 1 :]]
        before, best, after = line.take([at - 1, at, at + 1], mode="wrap")
        nudge = (after - before) / (2 * (2 * best - before - after) + 1e-9)
        shift.append((at + count // 2) % count - count // 2 + nudge)
    return Overlap(np.array(shift) * box.grid.spacing_mm[::-1], float(correlation[top]))
