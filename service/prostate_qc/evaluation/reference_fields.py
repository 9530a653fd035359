"""The measured warp against a site's own reference, from a B0 map or reversed-polarity scans.

Such a reference knows nothing of how the patient moved between T2 and DWI. So both fields are compared
without their median over the gland and their rotation, as `local_p95_mm` is defined.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from prostate_qc.evaluation.reporting import interval, table
from prostate_qc.imaging.files import read_volumes
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.warp.added_warp import field_errors_mm
from prostate_qc.measure.warp.local_warp import LocalWarp
from prostate_qc.spreadsheets.reading import Row

LEAST_COVERED = 0.95  # of the gland; with less, a 95th percentile may lie wholly in what is missing


def read_reference(row: Row, phase_vector: Array | None) -> Volume:
    """Read the row's `field` as LPS vectors in mm. One number per voxel is a shift along `phase_vector`."""
    parts = read_volumes(row.path("field"))
    scale = row.number("mm_per_unit") if row.optional("mm_per_unit") else 1.0
    if len(parts) == 3:
        vectors = np.stack([part.voxels for part in parts], -1)
    elif len(parts) > 1:
        raise row.error(f"the field has {len(parts)} components; it needs 1 or 3.")
    elif phase_vector is None:
        raise row.error("a field of one component needs 'phase_axis' (row or col).")
    else:
        vectors = parts[0].voxels[..., None] * phase_vector
    return Volume(np.asarray(scale * vectors, np.float32), parts[0].affine)


@dataclass(frozen=True)
class FieldComparison:
    reference_p95_mm: float
    measured_p95_mm: float
    error_mm: float
    worst_fifth_mm: float

    @classmethod
    def of(cls, row: Row, reference: Volume, maps: Maps, phase_vector: Array) -> Self:
        """Compare a measured field with the reference that a row names."""
        grid = maps.displacement.grid
        gland = maps.t2_gland.resampled(grid)
        inside, known = gland.voxels > 0.5, np.isfinite(reference.voxels.sum(-1))
        covered = Volume(known.astype(np.float32), reference.affine).resampled(grid).voxels[inside].mean()
        if covered < LEAST_COVERED:
            raise row.error(f"the field covers only {covered:.0%} of the gland.")
        aligned = Volume(np.nan_to_num(reference.voxels), reference.affine).resampled(grid, extend=True)
        true, found = (LocalWarp.of(field, gland, phase_vector) for field in (aligned, maps.displacement))
        errors = field_errors_mm(found.vectors_mm[inside], true.vectors_mm[inside])
        return cls(true.p95_mm, found.p95_mm, *errors)


def reference_report(lines: Sequence[int], patients: Sequence[str], found: Sequence[FieldComparison]) -> str:
    """Tabulate the comparisons, and their mean with its interval over patients."""
    values = np.array([list(vars(each).values()) for each in found])
    rows = [[line, *(f"{value:.2f}" for value in case)] for line, case in zip(lines, values, strict=True)]
    figures = np.vstack([values.mean(0), interval(patients, lambda chosen: values[chosen].mean(0))])
    rows.append(["Mean", *("{:.2f} ({:.2f}–{:.2f})".format(*column) for column in figures.T)])
    header = ["Line", "Reference p95", "Measured p95", "Error, whole gland", "Error, most displaced fifth"]
    caption = f"In mm, on {len(found)} scans of {len(set(patients))} patients; 95 % intervals over patients."
    return f"{caption}\n\n{table(header, rows)}"
