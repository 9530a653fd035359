"""Unsuppressed fat that lies over the gland.

Fat hardly decays with b, and echo-planar imaging shows it centimetres from where it is. Over the gland it
looks like a tumour. But it runs on outside the gland, where it is bright and has an ADC that no tissue has.
"""

import numpy as np
from scipy import ndimage

from prostate_qc.checks.check import NotJudged, Reading
from prostate_qc.checks.dwi.box import EDGE_MM
from prostate_qc.checks.dwi.evidence import DwiCheck, DwiEvidence
from prostate_qc.checks.dwi.image import GLAND_ADC, Image, Kind, adc_between
from prostate_qc.imaging.volume import Array
from prostate_qc.results import Bounds, Note

FAT_ADC = 0.4e-3  # mm²/s; the densest tumours read 0.5
FAINTEST_FAT = 0.25  # of the gland's signal at the lowest b-value. Suppressed fat reads half of that
OVER_FLOOR = 2.0  # times the darkest tissue, since noise does not decay either
LEAST_FAT_ML = 0.5
FASTEST_ADC, SLOWEST_ADC, LESION_LIKE_ADC = 2e-3, 1.2e-3, 0.95e-3  # of a healthy gland, and under that
STRAIGHT_UP_TO_B, THEN_SLOWER = 800.0, 0.4  # beyond that b, kurtosis and the noise floor slow the decay
BRIGHT = 1.4  # times the gland: what could pass for a lesion, or hide one
DARK_ON_T2 = 0.6  # of the gland, as a tumour is
ZONES = 1.2  # how much brighter the back of a gland is by nature


class Fat(DwiCheck):
    code = "dwi_fat"
    label = "Fat over the gland"
    unit = "ml"
    bounds = Bounds(marginal=0.4, fail=1)  # as for a void
    dicom_code = "ChemicalShiftArtifact"
    fault = "Unsuppressed fat lies over {value:.1f} ml of the gland, where it can hide or mimic a lesion."
    step = Note(
        code="fat_suppression",
        text="check that fat suppression is on, and set the centre frequency on the water peak",
    )
    pi_qual = ("dwi_artefacts",)
    precedence = 27
    mimicked_by = ("dwi_coil", "dwi_void", "dwi_noise", "dwi_stripes", "dwi_content", "dwi_ghosts")
    essential = False

    def measure(self, evidence: DwiEvidence) -> Reading:
        """Find sure fat, and measure what is too bright in the gland and joined to it."""
        box = evidence.box
        high, adc, low_level = _decay(evidence)
        signal = high.smooth / _shading(high, adc)
        may_be_tumour = box.gland & (box.t2_level < DARK_ON_T2)
        faintest = max(FAINTEST_FAT * low_level, OVER_FLOOR * float(np.percentile(high.smooth, 15)))
        is_fat = (adc < FAT_ADC) & (signal > faintest) & ~may_be_tumour

        b = min(high.b, STRAIGHT_UP_TO_B + THEN_SLOWER * (high.b - STRAIGHT_UP_TO_B))
        # The gland's own level is held within reason: fat may cover all of it, and a void may hide it.
        gland = np.clip(high.level, *(low_level * np.exp([-FASTEST_ADC * high.b, -SLOWEST_ADC * b])))
        is_slow = box.gland & (signal > gland) & (adc * high.b < LESION_LIKE_ADC * b)
        pieces = ndimage.label(is_fat | is_slow | (signal > BRIGHT * gland))[0]
        fat_ml = np.bincount(pieces[is_fat], minlength=pieces.max() + 1) * box.grid.voxel_ml
        over = (fat_ml >= LEAST_FAT_ML)[pieces] & ~may_be_tumour
        over &= box.gland if evidence.is_matched else box.heart
        return Reading(float(over.sum()) * box.grid.voxel_ml, box.largest_patch(high.name, over).place)


def _shading(high: Image, adc: Array) -> Array:
    """Say how much brighter the signal is towards the back, as beside an endorectal coil. At least 1."""
    box = high.box
    front, back = box.thirds(high.smooth * np.exp(adc * high.b), 0)
    rows = np.nonzero(box.core)[1]
    thirds_apart = (np.arange(box.grid.shape[1]) - rows.mean()) / (2.2 * rows.std() + 1e-6)
    return max(back / front / ZONES, 1) ** np.clip(thirds_apart, 0, 1.5)[:, None]


def _decay(evidence: DwiEvidence) -> tuple[Image, Array, float]:
    """Choose a weighted image. Give it, its ADC in mm²/s, and the gland's level at low b in its units."""
    if any(np.linalg.norm(each.shift_mm) > EDGE_MM for each in evidence.overlaps.values()):
        raise NotJudged("Fat is told by its decay, which cannot be read from images that do not coincide.")
    if evidence.fitted:
        low, high = evidence.fitted[0], evidence.fitted[-1]
        if high.level * high.scale >= low.level * low.scale:
            raise NotJudged("Fat is told by its decay, and these images show none even in the gland.")
        return high, adc_between(low, high), low.intact_level * low.scale / high.scale
    weighted = [image for image in evidence.anatomical if image.b]
    adc = next((image for image in evidence.anatomical if image.kind is Kind.ADC), None)
    if not (weighted and adc):
        raise NotJudged("Fat is told by its decay, which needs two b-values, or one and an ADC map.")
    high = weighted[-1]
    return high, adc.smooth * (GLAND_ADC / adc.level), high.level * np.exp(GLAND_ADC * high.b)
