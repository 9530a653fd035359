"""Whether a 10 mm lesion would stand out from the gland, at the noise that each image has.

Noise is measured as detail of about 7 mm. That is the scale at which it hides a lesion, and neither
interpolation nor a smoothing filter changes it much. What the neighbouring slices and the partner image show
too is anatomy, and is taken out first.
"""

from collections.abc import Sequence

import numpy as np

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.evidence import LEAST_B_STEP, DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import GLAND_ADC, LEAST_SPREAD, Image, Kind
from prostate_qc.imaging.volume import Array
from prostate_qc.results import Bounds, Cause, Note

LESION_ADC, LESION_AREA_MM2 = 0.75e-3, np.pi * 5**2
PLAIN_CONTRAST = 0.7  # of a lesion at low b or on an ADC map, which then reads as its source images do
MOST_CONTRAST = 2.0  # at any b-value: tissue decays more slowly beyond b = 1000 than its ADC would have it
DEVIATIONS_PER_MEDIAN = 1.483  # of the absolute values of Gaussian noise
FLOOR_DEVIATIONS = 1.91  # the mean of pure Rician noise
SLICE_SCATTER = 2.0  # the noisiest slice of a sound scan reads up to this many times the median one


class Noise(ImageCheck):
    code = "dwi_noise"
    label = "Lesion contrast over noise"
    # Rose's 5 finds a spot on an even ground. A gland's own pattern asks for about twice that.
    bounds = Bounds(marginal=12, fail=8)
    worse_above = False
    dicom_code = "PoorSNR"
    fault = (
        "The {image} image is too noisy: a 10 mm lesion would stand only {value:.1f} times above the noise."
    )
    step = Note(
        code="more_averages", text="check that every coil is on, then add averages at the high b-values"
    )
    cause = Cause.NOISE
    pi_qual = ("dwi_signal", "dwi_adc")
    precedence = 26
    mimicked_by = ("dwi_stripes", "dwi_void")

    def subjects(self, evidence: DwiEvidence) -> Sequence[Image]:
        return [image for image in evidence.images if image.spread >= LEAST_SPREAD] or evidence.anatomical

    def read(self, image: Image, evidence: DwiEvidence) -> Reading:
        box = image.box
        if not image.shows_anatomy:
            return Reading(0, box.place(image.name), f"The {image.name} image shows nothing but noise.")
        by_slice = _deviations(image, evidence)
        typical, worst = float(np.median(by_slice)), float(by_slice.max()) / SLICE_SCATTER
        z = box.broad_slices[by_slice.argmax()] if worst > typical else None
        deviation = max(typical, worst, 1e-3 * image.level)
        over_lesion = deviation * np.sqrt(box.pixel_mm.prod() / LESION_AREA_MM2)
        return Reading(_contrast(image, evidence, typical) / over_lesion, box.place(image.name, z))


def _deviations(image: Image, evidence: DwiEvidence) -> np.ndarray:
    """Estimate the noise in a pixel of the gland, on each broad slice."""
    box, detail = image.box, image.detail
    beside = np.pad(detail, ((1, 1), (0, 0), (0, 0)), "reflect")
    guides: list[Array] = [beside[2:] + beside[:-2]]
    if image in evidence.models:
        guides.append(evidence.models[image].detail)
    if image.kind is not Kind.UNLABELLED:
        guides += [other.detail for other in evidence.acquired if other is not image]
    known = np.array([guide[box.gland] for guide in guides])
    own = detail[box.gland]
    weights = np.linalg.lstsq(known @ known.T, known @ own, rcond=1e-5)[0]
    rest = np.abs(own - weights @ known)
    slices = np.split(rest, np.cumsum(box.gland.sum(axis=(1, 2))))
    return DEVIATIONS_PER_MEDIAN * np.array(
        [np.sort(slices[z])[len(slices[z]) // 2] for z in box.broad_slices]
    )


def _contrast(image: Image, evidence: DwiEvidence, deviation: float) -> float:
    """Say by how much a lesion would differ from the gland, in the image's own units."""
    low = evidence.acquired[0] if evidence.acquired else None
    if low and image.kind is Kind.ACQUIRED and image.b - low.b >= 2 * LEAST_B_STEP:
        start = low.level * low.scale / image.scale
        lesion, gland = (start * np.exp(-(image.b - low.b) * adc) for adc in (LESION_ADC, GLAND_ADC))
        floor_squared = max(image.level**2 - gland**2, 0)  # it lifts the dark gland more than the lesion
        plain = PLAIN_CONTRAST * _signal(image, deviation)
        return max(float(np.sqrt(lesion**2 + floor_squared) - np.sqrt(gland**2 + floor_squared)), plain)
    share = np.clip(np.expm1(image.b * (GLAND_ADC - LESION_ADC)), PLAIN_CONTRAST, MOST_CONTRAST)
    return float(share) * _signal(image, deviation)


def _signal(image: Image, deviation: float) -> float:
    """Take the noise floor out of the gland's level. An ADC map has none."""
    floor = 0 if image.kind is Kind.ADC else FLOOR_DEVIATIONS * deviation
    return float(np.sqrt(max(image.level**2 - floor**2, 0)))
