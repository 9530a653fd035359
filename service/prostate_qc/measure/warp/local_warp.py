"""From a displacement field to its figures in millimetres."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.results import Displacement


@dataclass(frozen=True)
class LocalWarp:
    """`vectors_mm` is the field, (z, y, x, 3), less its median over the gland and the patient's rotation."""

    vectors_mm: Array
    figures: Displacement

    @classmethod
    def of(cls, field: Volume, gland: Volume, phase_direction: Array) -> Self:
        """The field and the gland share a grid.

        The rotation is read across the phase axis, where distortion moves nothing. Shear along that axis is
        distortion, and stays.
        """
        inside = gland.voxels > 0.5
        points = field.grid.to_patient(np.moveaxis(np.indices(inside.shape, float)[::-1], 0, -1))
        points -= points[inside].mean(0)
        median = np.median(field.voxels[inside], 0)

        across = np.eye(3) - np.outer(phase_direction, phase_direction)
        turns = np.cross(np.eye(3)[:, None], points[inside]) @ across
        seen = (field.voxels[inside] - field.voxels[inside].mean(0)) @ across
        rotation = np.linalg.lstsq(turns.reshape(3, -1).T, seen.ravel(), rcond=None)[0]
        vectors = field.voxels - median - np.cross(rotation, points)

        length, backward = np.linalg.norm(vectors[inside], axis=1), points[inside][:, 1]
        posterior = backward >= backward.max() - np.ptp(backward) / 3
        figures = Displacement(
            local_p95_mm=float(np.percentile(length, 95)),
            posterior_p95_mm=float(np.percentile(length[posterior], 95)),
            bulk_shift_mm=float(np.linalg.norm(median)),
        )
        return cls(vectors.astype(np.float32), figures)
