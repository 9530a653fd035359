"""Whether the T2's stack ends inside the gland."""

import numpy as np

from prostate_qc.checks.check import Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.results import Bounds, Cause, Note


class T2CutsGland(T2Check):
    code = "t2_cuts_gland"
    label = "Gland on the T2's end slice"
    bounds = Bounds(marginal=0.7)
    dicom_code = "AnatomyCoverageIncomplete"
    fault = "The T2 ends inside the gland, so the rest of it could not be checked."
    step = Note(
        code="extend_t2", text="if every slice was sent, move or extend the stack over the whole gland"
    )
    cause = Cause.COVERAGE
    precedence = 10

    def measure(self, evidence: T2Evidence) -> Reading:
        """Measure the gland's larger area on the two end slices, over its widest."""
        gland, t2 = evidence.gland, evidence.image.grid
        areas = (gland.voxels > 0.5).sum((1, 2))
        ends = gland.grid.to_index(t2.to_patient(np.array([[0.0, 0, 0], [0, 0, t2.shape[0] - 1]])))[:, 2]
        inward = np.array([np.ceil(ends[0] - 0.01), np.floor(ends[1] + 0.01)])
        return Reading(float(np.interp(inward, np.arange(len(areas)), areas, 0, 0).max() / areas.max()))
