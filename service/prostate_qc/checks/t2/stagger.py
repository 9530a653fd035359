"""Odd and even slices that do not line up, because the patient moved between their two passes."""

from prostate_qc.checks.check import NotJudged, Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.checks.t2.motion import Motion
from prostate_qc.measure.t2.stack import LEAST_SLICES, stagger_mm
from prostate_qc.results import Bounds, Cause


class Stagger(T2Check):
    code = "t2_stagger"
    label = "Offset between the T2's slices"
    unit = "mm"
    bounds = Bounds(marginal=2, fail=2.8)  # sound scans read up to 1.4
    dicom_code = "MotionRelatedArtifact"
    fault = (
        "The T2's slices are staggered by {value:.1f} mm: the patient moved between the odd and even ones."
    )
    step = Motion.step
    cause = Cause.MOTION
    pi_qual = ("t2_artefacts", "t2_structures")
    precedence = 42

    def measure(self, evidence: T2Evidence) -> Reading:
        """Measure how far each slice lies from midway between its neighbours."""
        if len(evidence.view.around) < LEAST_SLICES:
            raise NotJudged("The T2 has too few slices through the gland to tell whether they line up.")
        return Reading(stagger_mm(evidence.view), evidence.on_slice())
