"""Whether each image shows the same anatomy as the others."""

import numpy as np

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import Image
from prostate_qc.checks.dwi.overlap import LEAST_CLARITY
from prostate_qc.results import Bounds, Note


class Content(ImageCheck):
    code = "dwi_content"
    label = "Likeness between the images"
    bounds = Bounds(marginal=0.35, fail=0.28)  # other anatomy reads about 0.2, and b = 0 with b = 1500, 0.5
    worse_above = False
    dicom_code = "ExpectedBValueIsMissing"
    step = Note(
        code="check_reconstruction",
        text="check that the patient has not moved and that the reconstruction ends without an error",
    )
    pi_qual = ("dwi_adc", "dwi_match")
    precedence = 23
    mimicked_by = ("dwi_misregistration",)

    def read(self, image: Image, evidence: DwiEvidence) -> Reading | None:
        """Compare an image with its partner, unless either is too near the noise floor to have edges."""
        partner = evidence.partners.get(image)
        if not partner or min(image.clarity, partner.clarity) < LEAST_CLARITY:
            return None
        likeness = evidence.overlaps[image].likeness
        if image in evidence.models:  # a map's edges may be right and its values wrong
            gland = image.box.gland
            likeness = min(likeness, np.corrcoef(image.smooth[gland], partner.smooth[gland])[0, 1])
        fault = f"The {image.name} image does not show the same anatomy as {partner.name}."
        return Reading(min(likeness, 1), image.box.place(image.name), fault)
