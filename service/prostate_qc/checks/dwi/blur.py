"""The effective resolution: how much of the fine detail that a pelvis has is missing, whatever the pixels."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import Image
from prostate_qc.results import Bounds, Cause, Note

COARSE, FINE = (0.03, 0.06), (0.12, 0.16)  # cycles per mm along one axis: organs, and a lesion's edge
ACROSS = 0.08  # cycles per mm along the other axis
SHARP_LOG_RATIO = (
    -4.2
)  # of fine to coarse power, on the worse axis: the mean of three patients' scans with pixels of 2 mm
SHARP_MM = 2.0
LOG_RATIO_PER_MM2 = 0.1  # lost per squared full width of a Gaussian, as measured on those scans
NOISE_FROM = 0.75  # of the highest frequency, along both axes


class Blur(ImageCheck):
    code = "dwi_blur"
    label = "Effective resolution"
    unit = "mm"
    bounds = Bounds(marginal=5.2, fail=6)  # between a blur of 3 mm, which is sound, and one of 8 mm
    dicom_code = "Smearing"
    fault = "The {image} image is blurred: its effective resolution is {value:.1f} mm."
    step = Note(
        code="sharpen",
        text="ask the patient to keep still, turn smoothing filters down, and shorten the echo train",
    )
    cause = Cause.RESOLUTION
    pi_qual = ("dwi_signal", "dwi_adc")
    precedence = 28
    mimicked_by = ("dwi_resolution",)

    def subjects(self, evidence: DwiEvidence) -> Sequence[Image]:
        return [*evidence.restored, *evidence.anatomical]

    def read(self, image: Image, evidence: DwiEvidence) -> Reading | None:
        """Take the worse axis. Where noise hides the detail, assume as much as it could hide."""
        box = image.box
        slices = image.voxels[box.broad_slices]
        tapered = (slices - slices.mean(axis=(1, 2), keepdims=True)) * box.window
        power = np.square(fft.dctn(tapered, axes=(1, 2))).mean(axis=0)
        down, across = np.broadcast_arrays(*box.frequencies)
        noise = power[(down >= NOISE_FROM * down.max()) & (across >= NOISE_FROM * across.max())].mean()
        widths_mm = []
        for along, other in ((down, across), (across, down)):
            coarse, fine = (power[(along >= a) & (along < b) & (other < ACROSS)] for a, b in (COARSE, FINE))
            if fine.size and coarse.size:
                doubt = 4 * noise * np.sqrt(2 / (fine.size * len(slices)))
                ratio = (max(fine.mean() - noise, 0) + doubt + 1e-12) / max(coarse.mean() - noise, 1e-12)
                lost = max(SHARP_LOG_RATIO - np.log(ratio), 0)
                widths_mm.append(float(np.sqrt(SHARP_MM**2 + lost / LOG_RATIO_PER_MM2)))
        return Reading(max(widths_mm), box.place(image.name)) if widths_mm else None
