"""How far the whole gland lies from where the T2 shows it."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence
from prostate_qc.results import Bounds, Cause, Limits, Note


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
        """Across two frames of reference there is no shift to measure."""
        shift_mm = evidence.measured.displacement.bulk_shift_mm
        return None if shift_mm is None else Reading(shift_mm)
