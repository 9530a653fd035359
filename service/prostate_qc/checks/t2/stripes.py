"""Stripes across a slice, from a spike in its k-space."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.results import Bounds, Note


class Stripes(T2Check):
    code = "t2_stripes"
    label = "Stripes across the T2"
    unit = "%"
    bounds = Bounds(marginal=10, fail=15)  # sound scans read up to 6
    dicom_code = "NonUniformSignalIntensityArtifact"
    fault = "Stripes cross the T2, at {value:.0f} % of the signal in the gland."
    step = Note(
        code="find_interference",
        text="shut the door, remove loose metal and reseat the cables; call service if the stripes stay",
    )
    pi_qual = ("t2_artefacts", "t2_structures")
    precedence = 11
    mimics = (
        "t2_void",
        "t2_gas",
        "t2_dropped_slice",
        "t2_motion",
        "t2_ghosts",
        "t2_wrap",
        "t2_stagger",
        "t2_noise",
        "t2_blur",
    )

    def measure(self, evidence: T2Evidence) -> Reading:
        """Measure the wave that stands out most from the anatomy."""
        share, index = evidence.spectra.stripes()
        return Reading(100 * share, evidence.on_slice(index))
