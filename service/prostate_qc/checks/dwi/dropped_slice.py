"""Whether a slice through the gland has lost its signal, as when the patient twitches during a gradient."""

import numpy as np

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import Image, Kind
from prostate_qc.checks.dwi.misregistration import KEEP_STILL
from prostate_qc.results import Bounds, Cause

NEIGHBOURS = 4  # slices on each side, so that three in a row may be lost
SMALLEST_SECTION = 0.15  # of the gland's largest
CLEAR_CONTINUITY, LEAST_KEPT = 0.75, 0.45  # of the whole stack, and a single slice's share of that
ROUND_ABOUT = 2.5  # the tissue round the gland lies nearer the noise floor, and loses this much less


class DroppedSlice(ImageCheck):
    code = "dwi_dropped_slice"
    label = "Signal lost in one slice"
    unit = "%"
    bounds = Bounds(marginal=35, fail=50)  # a third lost at b = 800 adds 0.5·10⁻³ mm²/s, and hides a lesion
    dicom_code = "NonUniformSignalIntensityArtifact"
    fault = "A slice of the {image} image has dropped out: it differs from its neighbours by {value:.0f}%."
    step = KEEP_STILL
    cause = Cause.MOTION
    pi_qual = ("dwi_artefacts", "dwi_adc")
    precedence = 16

    def read(self, image: Image, evidence: DwiEvidence) -> Reading:
        """Compare each slice with its neighbours: in the gland, and outside it, which a void leaves alone."""
        box = image.box
        areas = box.gland.sum(axis=(1, 2))
        outside = ~box.fringed.any(axis=0)
        around = image.smooth[:, outside].mean(axis=1) if outside.any() else image.smooth.mean(axis=(1, 2))
        losses, usual = np.zeros(len(areas)), np.median(image.continuity)
        for z in np.flatnonzero(areas >= SMALLEST_SECTION * areas.max()).tolist():
            near = slice(max(z - NEIGHBOURS, 0), z + NEIGHBOURS + 1)
            levels = image.smooth[near, box.gland[z]].mean(axis=1)
            own = z - near.start
            losses[z] = min(_loss(levels, own, image), ROUND_ABOUT * _loss(around[near], own, image))
            if (
                usual >= CLEAR_CONTINUITY
            ):  # a slice of noise, or of something else, resembles neither neighbour
                kept = max(*image.continuity[max(z - 1, 0) : z + 1], 0) / usual
                losses[z] = max(losses[z], (1 - kept) * (kept < LEAST_KEPT))
        return Reading(100 * float(losses.max()), box.place(image.name, int(losses.argmax())))


def _loss(levels: np.ndarray, own: int, image: Image) -> float:
    """Give the share by which a slice lies under both of its sides, so that a slope counts for nothing."""
    levels = np.maximum(levels, 1e-6)
    sides = [side for side in (levels[:own], levels[own + 1 :]) if len(side)]
    dip = 1 - levels[own] / min(side.max() for side in sides)
    peak = 1 - max(side.min() for side in sides) / levels[own]  # signal lost at high b raises the ADC
    return float(max(dip, peak * (image.kind is Kind.ADC), 0))
