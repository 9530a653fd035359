"""Ghosts: copies of the slice along the phase axis, which make its detail repeat at one distance.

A pelvis is mirrored, but does not repeat. Both axes are searched, since a header may omit the phase axis.
"""

import numpy as np
from scipy import fft

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import Image
from prostate_qc.imaging.volume import Array
from prostate_qc.results import Bounds, Note

NEAREST_MM = 14.0  # anatomy resembles itself up to about this distance
STEP_MM = 4.0  # of the differences that bring out the detail
STRONGEST = 4.0  # times the mean detail, so that no one bright vessel decides


class Ghosts(ImageCheck):
    code = "dwi_ghosts"
    label = "Detail that repeats"
    unit = "%"
    bounds = Bounds(marginal=16, fail=25)  # sound scans read up to 8, and a ghost reads about its strength
    dicom_code = "Ghost"
    fault = "The {image} image has ghosts: {value:.0f}% of its detail repeats along the phase axis."
    step = Note(
        code="phase_oversampling",
        text="run the calibration again, and add phase oversampling or lower the acceleration",
    )
    pi_qual = ("dwi_artefacts",)
    precedence = 19
    mimicked_by = ("dwi_stripes",)

    def read(self, image: Image, evidence: DwiEvidence) -> Reading:
        """Read the rows and the columns that cross the box, over the whole field of view."""
        box = image.box
        slices, (_, rows, columns) = image.whole[box.broad_slices + box.cut[0].start], box.cut
        strips = slices[:, rows], slices[:, :, columns].transpose(0, 2, 1)
        echoes = [
            _echo(strip / np.float32(image.scale), *pixel_mm)
            for strip, pixel_mm in zip(strips, (box.pixel_mm, box.pixel_mm[::-1]), strict=True)
        ]
        return Reading(100 * max(echoes), box.place(image.name))


def _echo(strip: Array, across_mm: float, along_mm: float) -> float:
    """Give the highest correlation of a strip's detail with itself, moved along its last axis."""
    across, along = (max(round(STEP_MM / step_mm), 1) for step_mm in (across_mm, along_mm))
    # A difference along both axes ignores straight borders. The sums damp the noise.
    detail = strip[:, across:] - strip[:, :-across]
    detail = detail[:, 1:] + detail[:, :-1]
    detail = detail - np.roll(detail, along, 2)
    detail = detail + np.roll(detail, 1, 2)
    top, count = STRONGEST * np.abs(detail).mean(), detail.shape[2]
    spectrum = fft.rfft(np.clip(detail, -top, top))
    by_slice = fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=1), count)
    correlation = (by_slice / (by_slice[:, :1] + 1e-9)).mean(axis=0)
    # At half the field of view, the copy lies both ahead and behind, and counts twice.
    correlation[count // 2 - 1 : count // 2 + 1] /= 2
    farther = correlation[int(NEAREST_MM / along_mm) : count // 2 + 1]
    return float(farther.max(initial=0))
