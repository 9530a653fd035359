"""The second opinion of a site's own prototype set on distortion."""

from prostate_qc.checks.check import Reading
from prostate_qc.checks.warp.evidence import WarpEvidence
from prostate_qc.checks.warp.second_opinion import SecondOpinion
from prostate_qc.results import Bounds


class Resemblance(SecondOpinion):
    code = "resembles_severe"
    label = "Resemblance to the site's severe scans"
    bounds = Bounds(marginal=0.55)  # a half, and a margin for scans that lie between the two prototypes
    all_well = "The scan does not resemble those that this site labelled severe."
    dissent = "the scan resembles those that this site labelled severe."
    reason = "prototypes_disagree"
    precedence = 95
    essential = False

    def measure(self, evidence: WarpEvidence) -> Reading | None:
        """Only a set of the site's own scans has neighbours. The bundle's errs too often to vote."""
        answer = evidence.prototypes
        return Reading(answer.probability) if answer and answer.nearest else None
