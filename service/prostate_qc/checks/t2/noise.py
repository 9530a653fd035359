"""Whether the gland stands clear of the noise."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.results import Bounds, Cause, Note


class Noise(T2Check):
    code = "t2_noise"
    label = "Noise in the gland"
    unit = "%"
    bounds = Bounds(marginal=15, fail=19.5)
    dicom_code = "PoorSNR"
    fault = "The T2 is too noisy: its noise is {value:.0f} % of the signal in the gland."
    step = Note(code="more_averages", text="add averages, and check that the coil lies over the pelvis")
    cause = Cause.NOISE
    pi_qual = ("t2_signal", "t2_structures")
    precedence = 40
    mimics = ("t2_blur", "t2_stagger")

    def measure(self, evidence: T2Evidence) -> Reading:
        """Measure the noise in pixels of one size, so that interpolation changes nothing."""
        share, index = evidence.damage.noise
        return Reading(100 * share, evidence.on_slice(index))
