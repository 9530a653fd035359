"""Stripes across a slice, from a spike in the raw data: one wave with far more strength than anatomy has."""

import numpy as np

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import Image
from prostate_qc.results import Bounds, Note

FINEST_ORGANS = 0.07  # cycles per mm; below it, anatomy has strong waves of its own
RING = 0.04  # cycles per mm, over which anatomy's power changes little
SCATTER = 250.0  # anatomy's strongest cosines have up to this many times the median power of their ring
RECURRING = 10.0  # times its median over the slices: a straight band of fat is on all, and a spike on few


class Stripes(ImageCheck):
    code = "dwi_stripes"
    label = "Stripes"
    unit = "%"
    bounds = Bounds(marginal=15, fail=25)  # of the gland's signal; a lesion's contrast is 60 %
    dicom_code = "NonUniformSignalIntensityArtifact"
    fault = "A slice of the {image} image is striped, by {value:.0f}% of the gland's signal."
    step = Note(code="check_interference", text="shut the room's door, and look for loose metal or a cable")
    pi_qual = ("dwi_artefacts",)
    precedence = 18

    def read(self, image: Image, evidence: DwiEvidence) -> Reading:
        box = image.box
        radius = np.hypot(*box.frequencies)
        power = np.square(image.spectrum[box.broad_slices])
        excess = np.zeros(len(power))
        for start in np.arange(FINEST_ORGANS, radius.max(), RING):
            if (ring := power[:, (radius >= start) & (radius < start + RING)]).size:
                usual = SCATTER * np.maximum(np.median(ring, axis=1, keepdims=True), np.median(ring))
                recurring = RECURRING * np.median(ring, axis=0)
                excess = np.maximum(excess, np.maximum(ring - np.maximum(usual, recurring), 0).sum(axis=1))
        amplitudes = np.sqrt(2 * excess / radius.size) / max(
            image.level, 0.5
        )  # a void may have emptied the gland
        z = box.broad_slices[amplitudes.argmax()]
        return Reading(100 * float(amplitudes.max()), box.place(image.name, z))
