"""How far the gland is warped: as a whole, and in its back third, where most cancer is."""

from dataclasses import replace

from prostate_qc.checks.check import Checked, Judgement, Reading
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence, known
from prostate_qc.results import Bounds, CheckStatus, Limits, Note

VAGUE = 0.45  # uncertainty over reading; a real b = 1400 that misread a sound gland had 0.5
CONTRADICTING_MM = 3.0  # twice what the b-values of a sound real scan differ by
UNCERTAIN = "uncertain"
CLEARER = Note(code="clearer_images", text="include a low b-value, and add averages if it is noisy")


class _Millimetres(WarpCheck):
    unit = "mm"
    dicom_code = "SevereDistortionInTheAreaOfInterest"

    def run(self, evidence: WarpEvidence, limits: Limits) -> Checked | None:
        """Judge the warp. Where the images are too unclear to tell, shimming is no answer."""
        checked = super().run(evidence, limits)
        if checked and checked.reason == UNCERTAIN:
            return replace(checked, result=checked.result.model_copy(update={"step": CLEARER}))
        return checked


class Warp(_Millimetres):
    code = "warp"
    label = "Local warp"
    pi_qual = ("dwi_artefacts", "dwi_match")
    precedence = 70

    def bounds_under(self, limits: Limits) -> Bounds:
        return Bounds(marginal=limits.acceptable_mm, fail=limits.severe_mm)

    def measure(self, evidence: WarpEvidence) -> Reading:
        measured = evidence.measured
        return Reading(known(measured.displacement.local_p95_mm, "The warp"), cause=measured.cause)

    def judge(self, reading: Reading, evidence: WarpEvidence, limits: Limits) -> Judgement:
        warp_mm, doubt_mm = reading.value, evidence.measured.displacement.uncertainty_mm or 0
        warped = f"The gland is warped by {_with_doubt(warp_mm, evidence)}"
        if warp_mm >= limits.severe_mm:
            text = f"{warped}; from {limits.severe_mm:g} mm is severe."
            return _doubted(warp_mm, evidence, limits) or Judgement(
                CheckStatus.FAIL, text, "severe_distortion"
            )
        if warp_mm > limits.acceptable_mm:
            text = f"{warped}: over the limit of {limits.acceptable_mm:g} mm, but not severe."
            return Judgement(CheckStatus.MARGINAL, text, "moderate_distortion")
        if warp_mm + doubt_mm >= limits.severe_mm:
            reads = f"The warp reads {_with_doubt(warp_mm, evidence)}"
            text = f"{reads}: the images are too unclear to rule out a severe one."
            return Judgement(CheckStatus.MARGINAL, text, UNCERTAIN)
        return Judgement(CheckStatus.PASS, f"{warped}, within the limit of {limits.acceptable_mm:g} mm.")


class PosteriorWarp(_Millimetres):
    """A large gland dilutes the figure for the whole, and would hide a severe warp at its back."""

    code = "posterior_warp"
    label = "Warp in the back third"
    pi_qual = ("dwi_artefacts",)
    precedence = 71

    def bounds_under(self, limits: Limits) -> Bounds:
        return Bounds(marginal=limits.severe_mm, fail=limits.severe_mm)

    def measure(self, evidence: WarpEvidence) -> Reading:
        measured = evidence.measured
        return Reading(known(measured.displacement.posterior_p95_mm, "The warp"), cause=measured.cause)

    def judge(self, reading: Reading, evidence: WarpEvidence, limits: Limits) -> Judgement:
        text = f"The back of the gland is warped by {reading.value:.1f} mm."
        if reading.value < limits.severe_mm:
            return Judgement(CheckStatus.PASS, text)
        status = CheckStatus.MARGINAL if evidence.is_warp_small(limits) else CheckStatus.FAIL
        return _doubted(reading.value, evidence, limits) or Judgement(status, text, "posterior_distortion")


def _with_doubt(warp_mm: float, evidence: WarpEvidence) -> str:
    doubt_mm = evidence.measured.displacement.uncertainty_mm
    return f"{warp_mm:.1f} mm" + (f" (± {doubt_mm:.1f})" if doubt_mm else "")


def _doubted(severe_mm: float, evidence: WarpEvidence, limits: Limits) -> Judgement | None:
    """Judge a severe reading as marginal if it is so unsure that the truth may be acceptable.

    That is also so of a vague reading from one image, which the scan's other images contradict.
    """
    measured = evidence.measured
    doubt_mm, warp_mm = measured.displacement.uncertainty_mm or 0, measured.displacement.local_p95_mm or 0
    is_lone = (measured.b_value_disagreement_mm or 0) > CONTRADICTING_MM and doubt_mm > VAGUE * warp_mm
    if severe_mm - doubt_mm > limits.acceptable_mm and not is_lone:
        return None
    text = f"The warp reads up to {_with_doubt(severe_mm, evidence)}: the images are too unclear to be sure."
    return Judgement(CheckStatus.MARGINAL, text, UNCERTAIN)
