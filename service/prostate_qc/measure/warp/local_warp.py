"""From a displacement field to its figures in millimetres."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prostate_qc.imaging.volume import Array, Volume


@dataclass(frozen=True)
class LocalWarp:
    """`vectors_mm` is the field, (z, y, x, 3), less `shift_mm`, its median, and the patient's rotation.

    `p95_mm` is the 95th percentile of their length in the gland, and `posterior_p95_mm` in its back third.
    """

    vectors_mm: Array
    shift_mm: Array
    p95_mm: float
    posterior_p95_mm: float

    @classmethod
    def of(cls, field: Volume, gland: Volume, phase_vector: Array) -> Self:
        """Take the patient's motion out of a field that shares the gland's grid.

        The rotation is read across the phase axis, where distortion moves nothing. Shear along that axis is
        distortion, and stays.
        """
        inside = gland.voxels > 0.5
        points = field.grid.points_mm()
        points -= points[inside].mean(0)
        median = np.median(field.voxels[inside], 0)

        across = np.eye(3) - np.outer(phase_vector, phase_vector)
        turns = np.cross(np.eye(3)[:, None], points[inside]) @ across
        seen = (field.voxels[inside] - field.voxels[inside].mean(0)) @ across
        rotation = np.linalg.lstsq(turns.reshape(3, -1).T, seen.ravel(), rcond=None)[0]
        vectors = field.voxels - median - points @ np.cross(rotation, np.eye(3))

        length, backward = np.linalg.norm(vectors[inside], axis=1), points[inside][:, 1]
        posterior = backward >= backward.max() - np.ptp(backward) / 3
        whole_mm, posterior_mm = (float(np.percentile(part, 95)) for part in (length, length[posterior]))
        return cls(vectors.astype(np.float32), median, whole_mm, posterior_mm)
