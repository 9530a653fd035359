"""Series that are no acquisition of their own: second reconstructions, resends and processed copies."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prostate_qc.dicom.stack import Slice, Stack, parallel
from prostate_qc.results import Note, Role

if TYPE_CHECKING:
    from prostate_qc.dicom.series import Series

# How far the sketches of two slices may differ, as a share of their size, if their series bear the same name,
# another name, or the mark of a filter. On two real exams, smoothing or interpolating gave up to 0.05, and
# dividing by a simulated coil profile up to 0.19. No real pair of reconstructions was at hand.
SAME_IF_RESENT, SAME_IF_RENAMED, SAME_IF_FILTERED = 0.01, 0.06, 0.25
SAME_DEPTH_MM = 0.5
MAX_RIVALS = 8  # scans of one time that a series is compared with; only made-up times give more than two

_UNFILTERED = re.compile(r"(?<![a-z])(orig|nd|unfiltered)(?![a-z])", re.I)  # GE's `ORIG: …`, Siemens' `…_ND`
_FILTERED = re.compile(
    r"(?<![a-z])(dis[23]d|norm|fil(t|tered)?|pure|scic|dlr?|drb|aice|denoised?)(?![a-z])", re.I
)


class _Misfit(NamedTuple):
    """What speaks against a reconstruction being the one that is read, weightiest first."""

    not_named_by_a_rule: bool
    lacks_images: bool
    fewer_slices: int
    processed: bool
    unfiltered: bool
    series_number: int
    frame_of_reference_uid: str  # so that an exam resent under new UIDs keeps T2 and DWI in one frame


def without_copies(study: Sequence["Series"]) -> list["Series"]:
    """Set aside each T2 or DWI that only shows another one again. Its UIDs then count as the other's."""
    scans = [series for series in study if series.role in (Role.T2, Role.DWI)]
    is_timed = len({series.header.acquired_at for series in study}) > 1  # not one made-up time throughout
    changed: dict[Series, Series] = {}
    kept: dict[datetime | None, list[Series]] = defaultdict(list)  # under each time that an image of it bears
    for series in sorted(scans, key=_misfit):
        rivals = kept[series.header.acquired_at][-MAX_RIVALS:]
        if twin := next((other for other in rivals if _is_twin(series, other, is_timed)), None):
            text = f"Not assessed: it is {twin.name} again, reconstructed or sent a second time."
            changed[series] = replace(series, role=Role.OTHER, remark=Note(code="same_scan", text=text))
            named = changed.get(twin, twin)
            changed[twin] = replace(named, uids=named.uids + series.uids)
        elif source := _source(series, scans):
            text = f"Not assessed: it was computed from {source.name}."
            changed[series] = replace(series, role=Role.OTHER, remark=Note(code="computed", text=text))
        else:
            for at in {each.header.acquired_at for stack in series.stacks.values() for each in stack.slices}:
                kept[at].append(series)
    return [changed.get(series, series) for series in study]


def _misfit(series: "Series") -> _Misfit:
    header = series.header
    return _Misfit(
        not_named_by_a_rule=not series.ruled,
        lacks_images=bool(series.faults),
        fewer_slices=-sum(len(stack.slices) for stack in series.stacks.values()),
        processed=header.technique.processed,
        unfiltered=bool(_UNFILTERED.search(header.series_description)),
        series_number=header.series_number or 0,
        frame_of_reference_uid=header.frame_of_reference_uid,
    )


def _source(series: "Series", scans: Sequence["Series"]) -> "Series | None":
    """Find an earlier scan that holds all that a series shows, and is nearer to the raw data.

    Whatever time the series bears, it is then no repeat: a repeat is marked as the first scan was.
    """
    own = series.header.technique
    if series.ruled or not (own.processed or (own.derived and not own.trace_of_acquired)):
        return None
    for source in scans:
        theirs = source.header.technique
        if source.role != series.role or series.order < source.order:
            continue
        if not {*series.b_values} <= {*source.b_values}:
            continue
        if own.processed and not theirs.processed and (series.role == Role.DWI or series.is_like(source)):
            return source
        # The console's trace of several directions belongs to their scan.
        if not theirs.derived and series.is_like(source) and not (series.b_values and series.is_with(source)):
            return source
    return None


def _is_twin(series: "Series", other: "Series", is_timed: bool) -> bool:
    """Tell whether each slice of `series` was acquired with one of `other`, and shows the same."""
    if series.role != other.role or not series.stacks.keys() <= other.stacks.keys():
        return False
    pairs = []
    for b_value, stack in series.stacks.items():
        if not (found := _counterparts(stack, other.stacks[b_value])):
            return False
        pairs += found
    sketched = [(a.blocks, b.blocks) for a, b in pairs if a.frame.sketch and b.frame.sketch]
    if not sketched:  # compressed pixels are not decoded on arrival
        return is_timed
    own, theirs = np.array(sketched).swapaxes(0, 1)
    theirs = theirs * own.sum() / max(theirs.sum(), 1e-6)
    sizes = np.maximum(np.linalg.norm(own, axis=1), 1e-6)
    names = [each.header.series_description for each in (series, other)]
    is_marked = any(len({bool(mark.search(name)) for name in names}) > 1 for mark in (_UNFILTERED, _FILTERED))
    limit = SAME_IF_FILTERED if is_marked else SAME_IF_RENAMED if names[0] != names[1] else SAME_IF_RESENT
    return bool((np.linalg.norm(own - theirs, axis=1) <= limit * sizes).all())


def _counterparts(stack: Stack, other: Stack) -> list[tuple[Slice, Slice]]:
    """Pair each slice with one of the same place, direction and time. Empty if any has none."""
    first = stack.slices[0]
    if not parallel(first.frame.orientation, other.slices[0].frame.orientation):
        return []
    origin_mm, step_mm = other.ends_mm[0] @ other.normal, other.grid.spacing_mm[2]
    pairs = []
    for layer in filter(None, stack.layers):
        depth_mm = float(layer[0].frame.position_mm @ other.normal - origin_mm)
        z = round(depth_mm / step_mm)
        if not 0 <= z < len(other.layers) or abs(depth_mm - z * step_mm) > SAME_DEPTH_MM:
            return []
        free = sorted(other.layers[z], key=_turn)
        for each in sorted(layer, key=_turn):
            if not (match := next((one for one in free if _is_simultaneous(each, one)), None)):
                return []
            free.remove(match)
            pairs.append((each, match))
    return pairs


def _turn(each: Slice) -> tuple[int, int]:
    return each.header.instance_number or 0, each.number


def _is_simultaneous(first: Slice, second: Slice) -> bool:
    return (
        first.header.states_acquisition_time
        and second.header.states_acquisition_time
        and first.header.acquired_at == second.header.acquired_at
        and first.frame.gradient == second.frame.gradient
    )
