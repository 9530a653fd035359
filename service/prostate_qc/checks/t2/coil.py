"""A dead coil: the signal falls from one side of the pelvis to the other."""

from prostate_qc.checks.check import NotJudged, Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.results import Bounds, Cause, Note


class Coil(T2Check):
    code = "t2_coil"
    label = "Fall of the T2's signal across the pelvis"
    unit = "times"
    bounds = Bounds(marginal=2.1, fail=2.7)  # sound scans read up to 1.6
    dicom_code = "CoilSelectionConcern"
    step = Note(code="check_coils", text="check that every coil is plugged in, selected and over the pelvis")
    cause = Cause.COIL
    pi_qual = ("t2_signal", "t2_structures")
    precedence = 15
    mimics = ("t2_void", "t2_gas", "t2_noise", "t2_motion", "t2_ghosts", "t2_wrap", "t2_blur")

    def measure(self, evidence: T2Evidence) -> Reading:
        """Compare the fat on opposite sides. The front is always dark with a coil in the rectum."""
        falls = evidence.surroundings.falls()
        if evidence.has_endorectal_coil:
            falls.pop("front", None)
        if not falls:
            raise NotJudged("The T2 shows too little of the pelvis to tell whether a coil is off.")
        side = max(falls, key=falls.__getitem__)
        fault = (
            f"The T2 is {falls[side]:.1f} times darker towards the patient's {side}: a coil seems to be off."
        )
        return Reading(max(falls[side], 1.0), evidence.on_slice(), fault)
