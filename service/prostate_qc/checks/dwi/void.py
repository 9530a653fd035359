"""Patches of the gland that have lost their signal.

A dark patch counts only where nothing else explains it. A calcification is dark on the T2 as well. A cyst, a
cavity or a healthy peripheral zone is dark at high b, but bright at low b or on the T2.
"""

import numpy as np

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.box import Mask
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import ADC_UNITS, GLAND_ADC, Image, Kind
from prostate_qc.checks.dwi.misregistration import KEEP_STILL
from prostate_qc.imaging.diffusion import LOW_B
from prostate_qc.imaging.volume import Array
from prostate_qc.results import Bounds, Cause

VOID = 0.42  # of what is expected: darker than any tissue's own pattern makes it
LOWEST_ADC, HIGHEST_ADC = 0.25, 2.1  # of the gland's median: under any tumour's, and over free water's
FLUID_ADC, FASTEST_GLAND_ADC = 3e-3, 2e-3  # mm²/s
FLUID_FROM, FLUID_AT = 1.1, 1.7  # brightness against the gland at which tissue begins to be, and is, fluid


class Void(ImageCheck):
    code = "dwi_void"
    label = "Void in the gland"
    unit = "ml"
    bounds = Bounds(marginal=0.4, fail=1)  # what is found of a ball of 10 mm, and of one of 14 mm
    dicom_code = "TissueMagneticSusceptibilityEffect"
    fault = "The {image} image has a void: {value:.1f} ml of the gland has no signal."
    pi_qual = ("dwi_artefacts",)
    precedence = 24
    mimicked_by = ("dwi_coil", "dwi_dropped_slice", "dwi_misregistration", "dwi_content")

    def read(self, image: Image, evidence: DwiEvidence) -> Reading:
        """A void in every image is the field's doing, like a warp. One at high b alone is motion's."""
        box = image.box
        is_weighted = image in evidence.acquired[1:]
        if image in evidence.models:
            found = _unlike(image, evidence.models[image], evidence.acquired[0])
        elif is_weighted:
            found = _faded(image, evidence.acquired[0])
        else:
            found = _unexplained(image, evidence)
        patch = box.largest_patch(image.name, found & (box.core if evidence.is_matched else box.heart))
        if is_weighted:
            return Reading(patch.volume_ml, patch.place, step=KEEP_STILL, cause=Cause.MOTION)
        return Reading(patch.volume_ml, patch.place, cause=evidence.warp_cause)


def _kept(brightness: Array, b: float) -> Array:
    """Say what share of its brightness against the gland a tissue keeps at `b`, if it is fluid."""
    fluid = np.clip((brightness - FLUID_FROM) / (FLUID_AT - FLUID_FROM), 0, 1)
    return np.exp(-b * fluid * (FLUID_ADC - GLAND_ADC))


def _faded(image: Image, low: Image) -> Mask:
    """Find where a weighted image has lost more than diffusion can take."""
    step = image.b - low.b
    start = low.smooth / low.intact_level
    slowest = low.level * low.scale / image.scale * np.exp(-step * FASTEST_GLAND_ADC)
    expected = np.minimum(start * _kept(np.maximum(start, image.box.t2_level), step), 1)
    return image.smooth < VOID * max(image.level, slowest) * expected


def _unlike(image: Image, model: Image, low: Image) -> Mask:
    """Find holes in a map that the acquired images do not have. Consoles blank whatever is dark at low b."""
    expected = np.minimum(model.smooth / model.level, 1)
    is_dark = image.smooth < LOWEST_ADC * max(image.level, image.intact_level / 2) * expected
    return is_dark & (low.smooth > 0.6 * low.level) & (expected > 0.5)


def _unexplained(image: Image, evidence: DwiEvidence) -> Mask:
    """Find what is dark, or on an ADC map impossible, although the T2 shows ordinary tissue."""
    box = image.box
    t2 = box.t2_level
    if image.kind is Kind.ADC:
        level = image.smooth / image.intact_level
        stored = image.level * image.scale
        if any(FLUID_ADC <= stored * unit <= 1.5 * FLUID_ADC for unit in ADC_UNITS):
            level *= FLUID_ADC / GLAND_ADC * 1.1  # most of the gland is impossible
        return ((level < LOWEST_ADC) & (t2 > 0.6)) | ((level > HIGHEST_ADC) & (t2 < FLUID_FROM))
    reference = (
        image.intact_level if image.b <= LOW_B else image.level
    )  # at high b, the brightest part may be a tumour
    found = image.smooth < 0.75 * VOID * reference * np.minimum(t2 * _kept(t2, image.b), 1)
    if evidence.is_matched:
        return found & (t2 > 0.4)
    # The outline may lie on fat, which is dark too. A void is darker.
    return found & (image.smooth < 0.6 * np.percentile(image.smooth[~box.gland], 30))
