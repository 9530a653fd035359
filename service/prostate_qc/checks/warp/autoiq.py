"""AutoIQ's two factors, and the second opinion that its ensemble forms from them."""

from prostate_qc.checks.check import Judgement, NotJudged, Reading
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence, known
from prostate_qc.checks.warp.second_opinion import SecondOpinion
from prostate_qc.results import Bounds, CheckStatus, Limits

NO_OUTLINE = "The gland could not be outlined on the DWI."


class RescanProbability(SecondOpinion):
    code = "rescan_probability"
    label = "AutoIQ's rescan probability"
    bounds = Bounds(marginal=0.9)  # it errs more often than the millimetres, so it must be sure to dissent
    all_well = "The outlines and the field do not look like a severe scan."
    dissent = "the outlines and the field together look like a severe scan."
    reason = "ensemble_disagrees"
    precedence = 90
    unjudged_reason = "no_dwi_outline"

    def measure(self, evidence: WarpEvidence) -> Reading:
        if evidence.rescan_probability is None:
            raise NotJudged(NO_OUTLINE)
        return Reading(evidence.rescan_probability)


class _Factor(WarpCheck):
    """A factor has no limit of its own: it is judged with the other, by the ensemble."""

    dicom_code = "DistortionArtifactInTheAreaOfInterest"
    precedence = 91
    essential = False

    def bounds_under(self, limits: Limits) -> Bounds:
        return Bounds()

    def judge(self, reading: Reading, evidence: WarpEvidence, limits: Limits) -> Judgement:
        if (probability := evidence.rescan_probability) is None:
            return Judgement(CheckStatus.NOT_JUDGED, NO_OUTLINE)
        together = RescanProbability().judge(Reading(probability), evidence, limits)
        return Judgement(together.status, together.text)


class SegmentationFactor(_Factor):
    code = "segmentation_factor"
    label = "Segmentation factor"

    def measure(self, evidence: WarpEvidence) -> Reading:
        return Reading(known(evidence.measured.segmentation_factor, "The segmentation factor"))


class RegistrationFactor(_Factor):
    code = "registration_factor_mm"
    label = "Registration factor"
    unit = "mm"

    def measure(self, evidence: WarpEvidence) -> Reading:
        return Reading(known(evidence.measured.registration_factor_mm, "The registration factor"))
