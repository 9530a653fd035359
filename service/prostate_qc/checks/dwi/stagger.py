"""How far alternate slices lie from each other. They are acquired in two passes, and he may move between."""

from itertools import pairwise

import numpy as np

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import Image
from prostate_qc.checks.dwi.misregistration import KEEP_STILL
from prostate_qc.checks.dwi.overlap import in_plane
from prostate_qc.results import Bounds, Cause

LEAST_LIKENESS, CLEAR_LIKENESS = 0.12, 0.25  # for a shift to be trusted: of many pairs of slices, and of one
LEAST_SLICES, SLOWEST_FALL_PER_MM = 8, 0.08  # so that chance makes no stagger


class Stagger(ImageCheck):
    code = "dwi_stagger"
    label = "Stagger of the slices"
    unit = "mm"
    bounds = Bounds(marginal=2, fail=3)  # from a pixel it shows, and from 3 mm a 10 mm lesion falls apart
    dicom_code = "MotionRelatedArtifact"
    fault = "The slices of the {image} image are staggered by {value:.1f} mm."
    step = KEEP_STILL
    cause = Cause.MOTION
    pi_qual = ("dwi_artefacts", "dwi_match")
    precedence = 22
    mimicked_by = ("dwi_dropped_slice",)

    def read(self, image: Image, evidence: DwiEvidence) -> Reading:
        """Measure how the step from slice to slice changes: anatomy drifts, and a stagger zigzags."""
        box = image.box
        products = image.edges[1:] * image.edges[:-1].conj()
        odd, even = (in_plane(products[first::2].mean(axis=0), box) for first in (0, 1))
        is_clear = min(odd.likeness, even.likeness) >= LEAST_LIKENESS
        stagger_mm = float(np.linalg.norm(odd.shift_mm - even.shift_mm)) / 2 * is_clear
        if not image.is_map and image in (evidence.anatomical[0], *evidence.acquired[-1:]):
            steps = [in_plane(each, box) for each in products]  # slices may also lie at random
            turns_mm = [
                np.linalg.norm(one.shift_mm - other.shift_mm) / 2
                for one, other in pairwise(steps)
                if min(one.likeness, other.likeness) >= CLEAR_LIKENESS
            ]
            if 2 * len(turns_mm) > len(steps):
                stagger_mm = max(stagger_mm, float(np.median(turns_mm)))
            if min(odd.likeness, even.likeness) > 0 and max(odd.likeness, even.likeness) >= CLEAR_LIKENESS:
                stagger_mm = max(stagger_mm, _through_slices_mm(image, odd.likeness / even.likeness))
        return Reading(stagger_mm, box.place(image.name))


def _through_slices_mm(image: Image, unevenness: float) -> float:
    """Measure a move towards the head or feet, by which slices resemble one neighbour more than the other.

    Slices two and four apart are of the same pass, and show how fast the likeness falls with distance.
    """
    spacing_mm = float(image.box.grid.spacing_mm[2])
    if len(image.edges) < LEAST_SLICES:
        return 0.0
    near, far = (max(image.likeness(apart), 0.02) for apart in (2, 4))
    fall_per_mm = max(np.log(near / far) / (2 * spacing_mm), SLOWEST_FALL_PER_MM)
    return float(abs(np.log(unevenness)) / (2 * fall_per_mm))
