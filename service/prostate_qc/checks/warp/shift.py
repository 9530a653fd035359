"""How far the whole gland lies from where the T2 shows it.

A drift of the frequency moves the image along the phase axis and nowhere else. So a shift across that axis,
or across the slices, is the patient's own.
"""

from dataclasses import replace

from prostate_qc.checks.check import Checked, Reading
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence
from prostate_qc.results import Bounds, Cause, Limits, Note

MOTION_SHARE = 0.5  # of the shift; a patient who lies still moves by up to half the default limit
MOVED = Note(
    code="check_motion",
    text="The patient moved between the T2 and {name}: a drift of the frequency cannot shift the image that "
    "way. Ask him to keep still, and repeat the T2.",
)


class BulkShift(WarpCheck):
    code = "bulk_shift"
    label = "Shift of the whole gland"
    unit = "mm"
    dicom_code = "MotionRelatedArtifact"
    fault = "The whole gland lies {value:.1f} mm from where the T2 shows it."
    step = Note(
        code="check_motion",
        text="The patient moved or the frequency drifted. "
        "If he moved, repeat the T2; if not, re-shim and repeat {name}.",
    )
    cause = Cause.MOTION
    pi_qual = ("dwi_match",)
    precedence = 60
    mended_by_rescan = False

    def bounds_under(self, limits: Limits) -> Bounds:
        return Bounds(marginal=limits.bulk_shift_mm)

    def measure(self, evidence: WarpEvidence) -> Reading | None:
        """Read the shift. Across two frames of reference there is none to measure."""
        shift_mm = evidence.measured.displacement.bulk_shift_mm
        return None if shift_mm is None else Reading(shift_mm)

    def run(self, evidence: WarpEvidence, limits: Limits) -> Checked | None:
        """Judge the shift, and name motion alone where drift is ruled out."""
        checked, measured = super().run(evidence, limits), evidence.measured
        has_moved = (measured.sure_motion_mm or 0) >= MOTION_SHARE * (
            measured.displacement.bulk_shift_mm or 0
        )
        if checked and checked.result.step and has_moved:
            return replace(checked, result=checked.result.model_copy(update={"step": MOVED}))
        return checked
