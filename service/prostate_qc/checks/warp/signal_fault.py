"""Whether distortion has piled up or removed enough signal to hide a lesion."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence, known
from prostate_qc.results import Bounds


class SignalFault(WarpCheck):
    code = "signal_fault"
    label = "Pile-up or void"
    unit = "ml"
    bounds = Bounds(marginal=0.2)  # what is left above the thresholds of a 10 mm patch
    dicom_code = "TissueMagneticSusceptibilityEffect"
    fault = "Signal is piled up or missing in {value:.1f} ml of the gland, enough to hide a lesion."
    pi_qual = ("dwi_artefacts",)
    precedence = 80

    def measure(self, evidence: WarpEvidence) -> Reading:
        measured = evidence.measured
        return Reading(
            known(measured.signal_fault_ml, "Pile-up"), measured.signal_fault_place, cause=measured.cause
        )
