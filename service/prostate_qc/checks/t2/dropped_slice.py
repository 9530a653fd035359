"""A slice through the gland that is dark or blank."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.measure.t2.stack import signal_lost
from prostate_qc.results import Bounds, Note


class DroppedSlice(T2Check):
    code = "t2_dropped_slice"
    label = "Signal lost from the T2's worst slice"
    unit = "%"
    bounds = Bounds(marginal=45, fail=58)  # sound scans read up to 39, where the bladder begins
    dicom_code = "NonUniformSignalIntensityArtifact"
    fault = (
        "The T2 is dark or blank where it crosses the gland: a slice has lost {value:.0f} % of its signal."
    )
    step = Note(
        code="repeat_slices", text="check the coil's plugs, and that no saturation band crosses the gland"
    )
    pi_qual = ("t2_signal", "t2_artefacts")
    precedence = 12
    mimics = (
        "t2_void",
        "t2_gas",
        "t2_coil",
        "t2_motion",
        "t2_ghosts",
        "t2_wrap",
        "t2_stagger",
        "t2_noise",
        "t2_blur",
    )

    def measure(self, evidence: T2Evidence) -> Reading:
        """Compare each slice with its neighbours."""
        share, index = signal_lost(evidence.view)
        return Reading(100 * share, evidence.on_slice(index))
