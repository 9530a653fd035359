"""What the ensemble and the prototypes share: each is a second opinion on the millimetres."""

from typing import ClassVar

from prostate_qc.checks.check import Judgement, Reading
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence
from prostate_qc.results import CheckStatus, Limits


class SecondOpinion(WarpCheck):
    """A probability that the scan is severe. It becomes a reason only where the measured warp is small."""

    dicom_code = "DistortionArtifactInTheAreaOfInterest"
    all_well: ClassVar[str]  # a sentence
    dissent: ClassVar[str]  # a clause
    reason: ClassVar[str]

    def judge(self, reading: Reading, evidence: WarpEvidence, limits: Limits) -> Judgement:
        status = self.status_of(reading.value, self.bounds_under(limits))
        if status is CheckStatus.PASS:
            return Judgement(status, self.all_well)
        if evidence.is_warp_small(limits):
            return Judgement(status, f"The measured warp is small, but {self.dissent}", self.reason)
        return Judgement(status, self.dissent.capitalize())
