"""Which T2 a DWI is measured against."""

from collections.abc import Sequence
from typing import NamedTuple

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
    seconds_apart: float
    series_apart: int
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


def partner(dwi: Series, t2s: Sequence[Series], verdicts: dict[str, Recommendation]) -> Series | None:
    """Choose the T2 for a DWI. One that has no verdict yet, by its series UID, counts as a good one."""
    if len(t2s) < 2:
        return next(iter(t2s), None)
    return min(t2s, key=lambda t2: _misfit(t2, dwi, verdicts.get(t2.uid, Recommendation.ACCEPT)))


def _misfit(t2: Series, dwi: Series, verdict: Recommendation) -> Misfit:
    together = same_frame(t2.header, dwi.header)
    is_apart = (
        together
        and t2.stack.is_axial
        and t2.stack.share_of(dwi.stack) < LEAST_OVERLAP
        and dwi.stack.share_of(t2.stack) < LEAST_OVERLAP
    )
    times = t2.header.acquired_at, dwi.header.acquired_at
    later = (t2.header.series_number or 0) - (dwi.header.series_number or 0)
    return Misfit(
        on_another_scanner=t2.header.scanner != dwi.header.scanner,
        elsewhere_in_the_body=bool(is_apart or t2.stack.grid.extent_mm[2] < USEFUL_DEPTH_MM),
        in_another_frame=not together,
        not_named_by_a_rule=not t2.ruled,
        makeshift_ways=makeshift_ways(t2),
        quality=list(Recommendation).index(verdict),
        lacks_images=bool(t2.faults),
        seconds_apart=abs((times[0] - times[1]).total_seconds()) if times[0] and times[1] else 0,
        series_apart=abs(later),
        comes_later=later > 0,
        uid=t2.uid,
    )
