"""How much of the gland lies outside the DWI."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence, known
from prostate_qc.results import Bounds, Cause, Note


class GlandNotCovered(WarpCheck):
    code = "gland_not_covered"
    label = "Gland outside the DWI"
    unit = "%"
    # Marginal from the 5 % that is never accepted, less the error of measuring it. A tenth is a whole apex.
    bounds = Bounds(marginal=2, fail=10)
    dicom_code = "AnatomyCoverageIncomplete"
    fault = "The DWI misses {value:.0f}% of the gland."
    step = Note(
        code="extend_coverage", text="if every slice was sent, move or extend the stack over the whole gland"
    )
    cause = Cause.COVERAGE
    precedence = 10
    needs_match = False

    def measure(self, evidence: WarpEvidence) -> Reading:
        return Reading(100 * known(evidence.measured.uncovered_fraction, "The DWI's coverage"))
