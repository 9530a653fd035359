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
GLAND_ADCS, LESION_LIKE_ADC = (2e-3, 1.2e-3), 0.95e-3
FAINTEST_FAT = 0.25  # of the gland's signal at the lowest b-value. Suppressed fat reads half of that
BRIGHT = 1.4  # times the gland: what could pass for a lesion, or hide one
ZONES = 1.2  # how much brighter the back of a gland is by nature
OVER_FLOOR = 2.0
DARK_ON_T2 = 0.6  # of the gland
LEAST_FAT_ML = 0.5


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
    essential = False

    def measure(self, evidence: DwiEvidence) -> Reading:
        box = evidence.box
        high, adc = _decay(evidence)
        signal = high.smooth / _shading(high, adc)
        typical_adc = float(np.median(adc[box.gland]))
        low_level = high.level * np.exp(typical_adc * high.b)
        if evidence.fitted:
            low = evidence.fitted[0]
            low_level = low.intact_level * low.scale / high.scale
        # Fat may cover all of the gland, and a void may hide it.
        gland = np.clip(high.level, *(low_level * np.exp(-each * high.b) for each in GLAND_ADCS))
        floor = float(np.percentile(high.smooth, 15))  # noise does not decay either
        is_fat = (adc < FAT_ADC) & (signal > max(FAINTEST_FAT * low_level, OVER_FLOOR * floor))
        may_be_tumour = box.gland & (box.t2_level < DARK_ON_T2)
        is_fat &= ~may_be_tumour & (typical_adc > 0)
        is_bright = (signal > BRIGHT * gland) | ((signal > gland) & (adc < LESION_LIKE_ADC) & box.gland)
        pieces = ndimage.label(is_fat | is_bright)[0]
        fat_ml = np.bincount(pieces[is_fat], minlength=pieces.max() + 1) * box.grid.voxel_ml
        over = (fat_ml >= LEAST_FAT_ML)[pieces] & (is_bright | is_fat) & box.gland & ~may_be_tumour
        return Reading(float(over.sum()) * box.grid.voxel_ml, box.largest_patch(high.name, over).place)


def _shading(high: Image, adc: Array) -> Array:
    """Say how much brighter the signal is towards the back, as beside an endorectal coil. At least 1."""
    box = high.box
    front, back = box.thirds(high.smooth * np.exp(adc * high.b), 0)
    rows = np.nonzero(box.core)[1]
    thirds_apart = (np.arange(box.grid.shape[1]) - rows.mean()) / (2.2 * rows.std() + 1e-6)
    return max(back / front / ZONES, 1) ** np.clip(thirds_apart, 0, 1.5)[:, None]


def _decay(evidence: DwiEvidence) -> tuple[Image, Array]:
    """Choose a weighted image, and give the ADC that goes with it, in mm²/s."""
    if any(np.linalg.norm(each.shift_mm) > EDGE_MM for each in evidence.overlaps.values()):
        raise NotJudged("Fat is told by its decay, which cannot be read from images that do not coincide.")
    if fitted := evidence.fitted:
        return fitted[-1], adc_between(fitted[0], fitted[-1])
    weighted = [image for image in evidence.anatomical if image.b]
    adc = next((image for image in evidence.anatomical if image.kind is Kind.ADC), None)
    if not (weighted and adc):
        raise NotJudged("Fat is told by its decay, which needs two b-values, or one and an ADC map.")
    return weighted[-1], adc.smooth * (GLAND_ADC / adc.level)  # consoles store it in several units
