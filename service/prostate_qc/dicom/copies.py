"""Series that are no acquisition of their own: second reconstructions, resends and processed copies."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prostate_qc.dicom.stack import Slice, Stack, parallel
from prostate_qc.results import Note, Role

if TYPE_CHECKING:
    from prostate_qc.dicom.series import Series

# How far two sketches may differ, as a share of their size. Resampling to another matrix gives about 0.02,
# and a coil's profile taken out about 0.2. Both were estimated, for want of real pairs.
SAME_PICTURE, SAME_PICTURE_FILTERED = 0.03, 0.3
SAME_DEPTH_MM = 0.5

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
    kept: list[Series] = []
    for series in sorted(scans, key=_misfit):
        if twin := next((other for other in kept if _is_twin(series, other, is_timed)), None):
            text = f"Not assessed: it is {twin.name} again, reconstructed or sent a second time."
            changed[series] = replace(series, role=Role.OTHER, remark=Note(code="same_scan", text=text))
            named = changed.get(twin, twin)
            changed[twin] = replace(named, uids=named.uids + series.uids)
        elif source := next((other for other in scans if _is_made_from(series, other)), None):
            text = f"Not assessed: it was computed from {source.name}."
            changed[series] = replace(series, role=Role.OTHER, remark=Note(code="computed", text=text))
        else:
            kept.append(series)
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


def _is_made_from(series: "Series", source: "Series") -> bool:
    """Tell whether a series is further from the raw data than an earlier one that holds all that it shows.

    Whatever time it bears, it is then no repeat: a repeat is marked as the first scan was.
    """
    own, theirs = series.header.technique, source.header.technique
    if series.ruled or series.role != source.role or series.order < source.order:
        return False
    if own.processed and not theirs.processed:
        return {*series.b_values} <= {*source.b_values} if series.role == Role.DWI else series.is_like(source)
    is_further = own.derived and not theirs.derived and not own.trace_of_acquired
    return is_further and series.role == Role.T2 and series.is_like(source)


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
    own, theirs = np.moveaxis(sketched, 1, 0)
    theirs = theirs * own.sum() / max(theirs.sum(), 1e-6)
    sizes = np.maximum(np.linalg.norm(own, axis=1), 1e-6)
    names = [each.header.series_description for each in (series, other)]
    is_marked = any(len({bool(mark.search(name)) for name in names}) > 1 for mark in (_UNFILTERED, _FILTERED))
    limit = SAME_PICTURE_FILTERED if is_marked else SAME_PICTURE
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
