"""Whether the images are weighted as their b-values say: the gland's signal must fall as b rises."""

import numpy as np

from prostate_qc.checks.check import Judgement, Reading
from prostate_qc.checks.dwi.evidence import LEAST_B_STEP, DwiCheck, DwiEvidence
from prostate_qc.results import Bounds, Cause, CheckStatus, Limits, Note

SAME_PICTURE = 0.93  # the correlation between b = 50 and b = 800 is under 0.9 in a pelvis


class Weighting(DwiCheck):
    code = "dwi_weighting"
    label = "The gland's ADC"
    unit = "µm²/ms"
    bounds = Bounds(marginal=0.3, fail=0.2)  # a gland full of tumour, read at b = 2000, still has 0.5
    worse_above = False
    dicom_code = "ExpectedBValueIsMissing"
    fault = "The gland is as bright on {image} as at the lowest b-value, so that image is not what it says."
    step = Note(code="check_b_values", text="check the protocol's b-values")
    cause = Cause.PROTOCOL
    pi_qual = ("dwi_signal", "dwi_adc")
    precedence = 32
    mimicked_by = ("dwi_noise", "dwi_fat")

    def measure(self, evidence: DwiEvidence) -> Reading | None:
        if not evidence.fitted:
            return None
        low, *others = evidence.acquired
        readings = [
            Reading(
                1000 * np.log(low.level * low.scale / (image.level * image.scale)) / (image.b - low.b),
                image.box.place(image.name),
            )
            for image in others
            if image.b - low.b >= LEAST_B_STEP
        ]
        return min(readings, key=lambda reading: reading.value)

    def judge(self, reading: Reading, evidence: DwiEvidence, limits: Limits) -> Judgement:
        """Fail only a copy of the lowest b-value. Another picture may have been stored at another gain."""
        judgement = super().judge(reading, evidence, limits)
        if judgement.status is CheckStatus.FAIL and reading.place:
            image = next(each for each in evidence.acquired if each.name == reading.place.image)
            if np.corrcoef(image.smooth.ravel(), evidence.acquired[0].smooth.ravel())[0, 1] < SAME_PICTURE:
                return Judgement(CheckStatus.MARGINAL, judgement.text, judgement.reason)
        return judgement
