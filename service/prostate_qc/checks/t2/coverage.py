"""Whether the T2 ends inside the gland."""

import numpy as np

from prostate_qc.checks.check import Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence, place_at
from prostate_qc.results import Bounds, Cause, Note

# What a plane cuts off a ball is about HALF_BALL × area^1.5 × (area / the widest area)^TAPER.
HALF_BALL, TAPER = 0.376, 2.3


class T2CutsGland(T2Check):
    code = "t2_cuts_gland"
    label = "Gland beyond the T2"
    unit = "%"
    bounds = Bounds(marginal=13, fail=26)
    dicom_code = "AnatomyCoverageIncomplete"
    fault = "The T2 ends inside the gland, and misses about {value:.0f} % of it."
    step = Note(
        code="extend_t2", text="if every slice was sent, move or extend the stack over the whole gland"
    )
    cause = Cause.COVERAGE
    pi_qual = ("t2_structures",)
    precedence = 16

    def measure(self, evidence: T2Evidence) -> Reading | None:
        """Estimate what is missing from the gland's area on each of the scan's six faces."""
        if evidence.gland is None:
            return None
        box, scan, inside = evidence.gland.grid, evidence.image.grid, evidence.gland.voxels > 0.5
        first, last = box.to_index(scan.to_patient(np.array([np.zeros(3), np.subtract(scan.shape[::-1], 1)])))
        voxel_mm3, missing_mm3 = 1000 * box.voxel_ml, {}
        for axis in range(3):
            areas_mm2 = np.moveaxis(inside, 2 - axis, 0).sum((1, 2)) * voxel_mm3 / box.spacing_mm[axis]
            for face in (np.ceil(first[axis] - 0.01), np.floor(last[axis] + 0.01)):
                area_mm2 = np.interp(face, np.arange(len(areas_mm2)), areas_mm2, 0, 0)
                missing_mm3[axis, face] = HALF_BALL * area_mm2**1.5 * (area_mm2 / areas_mm2.max()) ** TAPER
        missing = sum(missing_mm3.values())
        point = np.argwhere(inside).mean(0)[::-1]
        if missing:
            axis, point[axis] = max(missing_mm3, key=missing_mm3.__getitem__)
        return Reading(100 * missing / (missing + inside.sum() * voxel_mm3), place_at(box.to_patient(point)))
