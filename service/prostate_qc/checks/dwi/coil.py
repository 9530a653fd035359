"""A dead coil: the signal falls from one side of the pelvis to the other, and on the T2 it does not."""

from collections.abc import Sequence

import numpy as np

from prostate_qc.checks.check import Reading
from prostate_qc.checks.dwi.evidence import DwiEvidence, ImageCheck
from prostate_qc.checks.dwi.image import Image, Kind
from prostate_qc.imaging.volume import Array
from prostate_qc.results import Bounds, Cause, Note

SIDES = (("front", "back"), ("right", "left"))  # towards low and high indices along y and x
CORNER_MM = (30.0, 95.0)  # from the gland's centre along both axes: clear of the bladder and the rectum
MUSCLE_PERCENTILE = 85  # of a corner, which also holds air, bone and suppressed fat
LEAST_CORNER = 0.25  # of the gland's back. If the corners behind it are darker, the coil lies in the rectum
T2_LIKE_B = 500.0
SLACK = (
    1.4  # how far one fall may exceed the other. A void gives the first alone, and a thin patient the second
)


class Coil(ImageCheck):
    code = "dwi_coil"
    label = "Fall of signal across the pelvis"
    unit = "times"
    bounds = Bounds(marginal=1.9, fail=2.3)  # sound scans read up to 1.6
    dicom_code = "CoilSelectionConcern"
    step = Note(code="check_coils", text="check that every coil is plugged in, selected and over the pelvis")
    cause = Cause.COIL
    pi_qual = ("dwi_signal", "dwi_adc")
    precedence = 15
    mimicked_by = ("dwi_void", "dwi_dropped_slice")

    def subjects(self, evidence: DwiEvidence) -> Sequence[Image]:
        return [*evidence.restored, *evidence.anatomical]

    def read(self, image: Image, evidence: DwiEvidence) -> Reading | None:
        """Combine the fall across the gland with that across the pelvis: anatomy seldom mimics both."""
        if image.kind is Kind.ADC or image in evidence.models:
            return None
        corners = _corners(image)
        unexplained = image.smooth / np.maximum(image.box.t2_level, 0.1)
        falls = {}
        for axis in (0,) if evidence.warp_cause is Cause.IMPLANT else (0, 1):  # a hip darkens its own side
            ends = corners.mean(axis=1 - axis)
            plain, against_t2 = (image.box.thirds(each, axis) for each in (image.smooth, unexplained))
            for dark, side in enumerate(SIDES[axis]):
                wide, near, own = (float(each[1 - dark] / each[dark]) for each in (ends, against_t2, plain))
                if image.b > T2_LIKE_B:  # the zones differ there as they do not on the T2
                    fall = min(wide, near, own)
                else:
                    fall = min(np.sqrt(wide * near), SLACK * near, SLACK * wide)
                falls[side] = (
                    1.0
                    if side == "front" and ends[1] < LEAST_CORNER * plain[1] / image.level
                    else max(fall, 1.0)
                )
        side = max(falls, key=falls.__getitem__)
        fault = f"A coil seems to be off: the signal is {falls[side]:.1f} times weaker at the {side}."
        return Reading(falls[side], image.box.place(image.name), fault)


def _corners(image: Image) -> Array:
    """Give the signal in the pelvis' four corners, by y and x, where the gland's is 1.

    A small field of view has no room for them, and its outermost part stands in.
    """
    box = image.box
    picks = []
    for axis in (1, 2):
        count = box.whole.shape[axis]
        offsets_mm = (np.arange(count) - box.cut[axis].start - box.centre[axis]) * box.pixel_mm[axis - 1]
        ways = [way * offsets_mm for way in (-1, 1)]
        picks.append([(out >= min(CORNER_MM[0], out.max() - 10)) & (out <= CORNER_MM[1]) for out in ways])
    slices = image.whole[box.broad_slices[::3] + box.cut[0].start]
    levels = [[np.percentile(slices[:, y][:, :, x], MUSCLE_PERCENTILE) for x in picks[1]] for y in picks[0]]
    return np.maximum(np.array(levels) / (image.scale * image.level), 1e-3)
