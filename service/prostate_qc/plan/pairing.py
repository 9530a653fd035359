"""Which T2 a DWI is measured against."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prostate_qc.dicom.header import Header
from prostate_qc.dicom.series import Series, same_frame
from prostate_qc.results import Recommendation

USEFUL_DEPTH_MM = 40  # the height of an average gland
LEAST_OVERLAP = 0.3  # of either stack; below it the two were planned on different anatomy
WIDE_FIELD_MM = 300  # a view of the whole pelvis; PI-RADS asks for 200 at most
THICK_SLICE_MM = 4.9  # likewise; PI-RADS asks for 3


class Misfit(NamedTuple):
    """What speaks against a T2, weightiest first. He may have got up, so place goes before quality."""

    on_another_scanner: bool
    elsewhere_in_the_body: bool
    in_another_frame: bool
    not_named_by_a_rule: bool
    makeshift_ways: int
    quality: int
    lacks_images: bool


class Distance(NamedTuple):
    """How far a T2 lies from a DWI in the course of the exam. It decides among T2s that fit equally."""

    seconds: float
    series: int
    comes_later: bool
    uid: str


def is_survey(t2: Series) -> bool:
    """Tell whether a T2 was plainly made for something else than reading the prostate."""
    technique = t2.header.technique
    is_wide = t2.stack.grid.extent_mm[:2].min() > WIDE_FIELD_MM
    return not t2.ruled and bool(is_wide or technique.fat_suppressed or technique.processed)


def makeshift_ways(t2: Series) -> int:
    """Count the ways in which a T2 falls short of one made for the prostate."""
    is_thick = bool(t2.stack.grid.spacing_mm[2] > THICK_SLICE_MM)
    return 0 if t2.ruled else 2 * is_survey(t2) + is_thick + (not t2.stack.is_axial)


class Pairing:
    """Chooses among a study's T2s. One without a verdict yet, by its series UID, counts as a good one."""

    def __init__(self, t2s: Sequence[Series], verdicts: Mapping[str, Recommendation]) -> None:
        self._verdicts = verdicts
        alike = defaultdict(list)  # repeats of one plan fit any DWI equally, so each group is weighed once
        for t2 in t2s:
            header, grid = t2.header, t2.stack.grid
            place = (header.scanner, header.frame_of_reference_uid, grid.shape, grid.affine.tobytes())
            alike[place, t2.ruled, makeshift_ways(t2), verdicts.get(t2.uid), bool(t2.faults)].append(t2)
        self._groups = list(alike.values())

    def partner(self, dwi: Series) -> Series | None:
        """Choose the T2 for a DWI."""
        misfits = [self._misfit(group[0], dwi) for group in self._groups]
        least = min(misfits, default=None)
        fitting = (
            t2 for group, own in zip(self._groups, misfits, strict=True) if own == least for t2 in group
        )
        return min(fitting, key=lambda t2: _distance(t2.header, dwi.header), default=None)

    def _misfit(self, t2: Series, dwi: Series) -> Misfit:
        together = same_frame(t2.header, dwi.header)
        is_apart = (
            together
            and t2.stack.is_axial
            and t2.stack.share_of(dwi.stack) < LEAST_OVERLAP
            and dwi.stack.share_of(t2.stack) < LEAST_OVERLAP
        )
        return Misfit(
            on_another_scanner=t2.header.scanner != dwi.header.scanner,
            elsewhere_in_the_body=bool(is_apart or t2.stack.grid.extent_mm[2] < USEFUL_DEPTH_MM),
            in_another_frame=not together,
            not_named_by_a_rule=not t2.ruled,
            makeshift_ways=makeshift_ways(t2),
            quality=list(Recommendation).index(self._verdicts.get(t2.uid, Recommendation.ACCEPT)),
            lacks_images=bool(t2.faults),
        )


def _distance(t2: Header, dwi: Header) -> Distance:
    later = (t2.series_number or 0) - (dwi.series_number or 0)
    seconds = (
        abs((t2.acquired_at - dwi.acquired_at).total_seconds()) if t2.acquired_at and dwi.acquired_at else 0
    )
    return Distance(seconds, abs(later), later > 0, t2.series_instance_uid)
