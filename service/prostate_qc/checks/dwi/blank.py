"""Whether an image is blank: zero, or any other constant."""

from collections.abc import Sequence

from prostate_qc.checks.check import NotJudged, Reading
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import LEAST_SPREAD, Image
from prostate_qc.results import Bounds, Note


class Blank(ImageCheck):
    code = "dwi_blank"
    label = "Contrast in the emptiest image"
    unit = "%"
    bounds = Bounds(fail=100 * LEAST_SPREAD)
    worse_above = False
    dicom_code = "ExpectedBValueIsMissing"
    fault = "The {image} image is blank."
    step = Note(
        code="check_reconstruction",
        text="check that the coils are plugged in and that the reconstruction ends without an error",
    )
    pi_qual = ("dwi_signal", "dwi_adc")
    precedence = 12

    def subjects(self, evidence: DwiEvidence) -> Sequence[Image]:
        if evidence.short:
            raise NotJudged(
                f"The {evidence.short[0]} image covers only part of the gland, so it is not judged."
            )
        return evidence.images

    def read(self, image: Image, evidence: DwiEvidence) -> Reading | None:
        if image in evidence.models and evidence.models[image].spread < 2 * LEAST_SPREAD:
            return None  # the acquired images make it so, and another check says why
        return Reading(100 * image.spread, image.box.place(image.name))
