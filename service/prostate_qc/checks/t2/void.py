"""A part of the gland with no signal at all, as round metal or under a misplaced saturation band."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence, place_of
from prostate_qc.results import Bounds, Cause, Note


class Void(T2Check):
    code = "t2_void"
    label = "Void in the T2's gland"
    unit = "ml"
    bounds = Bounds(marginal=2.5, fail=5)  # balls of 17 and 21 mm: larger than any calcification or marker
    dicom_code = "FerromagneticImplantMagneticSusceptibilityEffect"
    fault = "The T2 has a void: {value:.0f} ml of the gland has no signal."
    step = Note(
        code="against_void",
        text="move any saturation band off the gland and, if there is metal, widen the bandwidth",
    )
    cause = Cause.IMPLANT
    pi_qual = ("t2_artefacts", "t2_structures")
    precedence = 48

    def measure(self, evidence: T2Evidence) -> Reading | None:
        """Measure what is black inside the gland's outline."""
        if evidence.gland is None:
            return None
        void = evidence.surroundings.void()
        return Reading(void.volume_ml, place_of(void))
