"""Whether the image is as sharp as a reader needs, whatever its pixels promise."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.results import Bounds, Cause, Note


class Blur(T2Check):
    code = "t2_blur"
    label = "Width of the T2's blur"
    unit = "mm"
    bounds = Bounds(marginal=2.5, fail=2.85)
    dicom_code = "Smearing"
    fault = "The T2 is blurred: it shows no detail finer than {value:.1f} mm."
    step = Note(
        code="sharpen",
        text="ask the patient to keep still, and check the matrix, the echo train and any smoothing filter",
    )
    cause = Cause.RESOLUTION
    pi_qual = ("t2_structures", "t2_artefacts")
    precedence = 45

    def measure(self, evidence: T2Evidence) -> Reading:
        """Measure the width, at half its height, to which a point is spread."""
        width_mm, index = evidence.damage.blur_mm
        return Reading(width_mm, evidence.on_slice(index))
