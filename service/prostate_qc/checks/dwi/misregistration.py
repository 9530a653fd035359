"""How far the images of one scan lie from each other. An ADC is wrong wherever they do not coincide."""

import numpy as np

from prostate_qc.checks.check import Judgement, Reading
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import Image
from prostate_qc.results import Bounds, Cause, CheckStatus, Limits, Note

LEAST_LIKENESS = 0.4  # below it the best overlap is chance, and its shift means nothing
KEEP_STILL = Note(code="keep_still", text="ask the patient to keep still and to breathe gently")


class Misregistration(ImageCheck):
    code = "dwi_misregistration"
    label = "Shift between b-values"
    unit = "mm"
    bounds = Bounds(marginal=3, fail=4.5)  # by 4.5 mm, half of a 10 mm lesion no longer lies on itself
    dicom_code = "MotionRelatedArtifact"
    step = KEEP_STILL
    cause = Cause.MOTION
    pi_qual = ("dwi_adc", "dwi_match")
    precedence = 20

    def read(self, image: Image, evidence: DwiEvidence) -> Reading | None:
        """Add up the shifts from partner to partner, back to the first image."""
        if image not in evidence.overlaps:
            return None
        shift_mm, other = np.zeros(3), image
        while overlap := evidence.overlaps.get(other):
            shift_mm += overlap.shift_mm * (overlap.likeness >= LEAST_LIKENESS)
            other = evidence.partners[other]
        length_mm = float(np.linalg.norm(shift_mm))
        fault = f"The {image.name} image is shifted by {length_mm:.1f} mm against {other.name}."
        return Reading(length_mm, image.box.place(image.name), fault)

    def judge(self, reading: Reading, evidence: DwiEvidence, limits: Limits) -> Judgement:
        """Fail only if acquired images were sent. No motion parts two maps that share their source."""
        judgement = super().judge(reading, evidence, limits)
        if judgement.status is CheckStatus.FAIL and len(evidence.acquired) < 2:
            return Judgement(CheckStatus.MARGINAL, judgement.text, judgement.reason)
        return judgement
