"""The second opinion of a site's own prototype set on distortion."""

from prostate_qc.checks.check import Judgement, Reading
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence
from prostate_qc.results import Bounds, CheckStatus, Limits


class Resemblance(WarpCheck):
    code = "resembles_severe"
    label = "Resemblance to the site's severe scans"
    bounds = Bounds(marginal=0.55)  # a half, and a margin for scans that lie between the two prototypes
    dicom_code = "DistortionArtifactInTheAreaOfInterest"
    precedence = 95
    essential = False

    def measure(self, evidence: WarpEvidence) -> Reading | None:
        """Only a set of the site's own scans has neighbours. The bundle's errs too often to vote."""
        answer = evidence.prototypes
        return Reading(answer.probability) if answer and answer.nearest else None

    def judge(self, reading: Reading, evidence: WarpEvidence, limits: Limits) -> Judgement:
        status = self.status_of(reading.value, self.bounds_under(limits))
        if status is CheckStatus.PASS:
            return Judgement(status, "The scan does not resemble those that this site labelled severe.")
        text = "the scan resembles those that this site labelled severe."
        if evidence.is_warp_small(limits):
            return Judgement(status, f"The measured warp is small, but {text}", "prototypes_disagree")
        return Judgement(status, text.capitalize())
