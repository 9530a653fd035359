"""The patient, or his bowel, moved between the shots of a slice."""

from prostate_qc.checks.t2.evidence import ArtefactCheck
from prostate_qc.results import Bounds, Cause, Note


class Motion(ArtefactCheck):
    code = "t2_motion"
    kind = "motion"
    label = "Motion over the gland"
    bounds = Bounds(marginal=6, fail=10)
    dicom_code = "MotionRelatedArtifact"
    fault = "The patient moved during the T2: {value:.0f} % of the signal in the gland is smeared or doubled."
    step = Note(
        code="keep_still", text="make the patient comfortable, and ask him to keep still and breathe gently"
    )
    cause = Cause.MOTION
    precedence = 30
    mimics = ("t2_ghosts", "t2_wrap", "t2_stagger", "t2_noise", "t2_blur")
