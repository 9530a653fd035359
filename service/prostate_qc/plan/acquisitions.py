"""Which diffusion series belong to one acquisition, and which acquisitions are clinical ones."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from prostate_qc.dicom.header import Content
from prostate_qc.dicom.load import DiffusionImages
from prostate_qc.dicom.roles import TENSOR_NAME
from prostate_qc.dicom.series import Series
from prostate_qc.dicom.stack import Stack
from prostate_qc.imaging.diffusion import HIGH_B, LOW_B
from prostate_qc.results import Note, Purpose, Role

WEIGHTED_B = 300  # from here on an image is diffusion-weighted
MIDDLE_B = (600, 1200)
TENSOR_DIRECTIONS = 6
MAX_SPLIT_GAP_S = 600
NEIGHBOURS = 6  # scans either way that a series may belong to: more than an exam has, repeats included
OTHER_WEIGHTING = 1.15  # brighter by this factor, which b-values 100 apart exceed and repeats do not reach


@dataclass(eq=False)
class DiffusionScan:
    """One acquisition: the series that hold its acquired images, and the maps made from it."""

    acquired: list[Series] = field(default_factory=list)
    maps: list[Series] = field(default_factory=list)

    @property
    def members(self) -> list[Series]:
        return self.acquired + self.maps

    @property
    def b_values(self) -> list[float]:
        return sorted({b_value for series in self.acquired for b_value in series.b_values})

    @property
    def is_unlabelled(self) -> bool:
        """Whether its least weighted images are among those that state no b-value."""
        return any(None in series.stacks for series in self.acquired) and not self._has_low_b

    @property
    def is_full(self) -> bool:
        """Whether it has both a low-b and a weighted image: enough for an ADC map."""
        if self.is_unlabelled:
            return len(self.acquired) > 1 or bool(self.b_values) or max(self.acquired[0].stack.repeats) > 1
        return self._has_low_b and self.b_values[-1] >= WEIGHTED_B

    @property
    def has_middle_b(self) -> bool:
        return any(MIDDLE_B[0] <= b_value <= MIDDLE_B[1] for b_value in self.b_values)

    @property
    def _has_low_b(self) -> bool:
        return min(self.b_values, default=LOW_B + 1) <= LOW_B

    def images(self) -> tuple[DiffusionImages, list[Series]]:
        """List every image of the scan, and the series that they come from, first the one that names it."""
        source: dict[Stack, Series] = {}
        for series in self.members:
            source |= dict.fromkeys([*series.stacks.values(), *filter(None, [series.adc])], series)
        # Of a trace and its directions, the series that came first.
        acquired = {b: s.stacks[b] for s in reversed(self.acquired) for b in s.b_values}
        parts = [series for series in self.acquired if self.is_unlabelled and None in series.stacks]
        unlabelled = parts[0].stacks[None] if parts else None
        if len(parts) > 1:
            unlabelled = Stack.of([each for series in parts for each in series.stacks[None].slices])
            source[unlabelled] = parts[0]
        maps = self._fitting_maps()
        adcs = [series.adc for series in self.acquired if series.adc]
        adc = next(iter(adcs + [series.adc or series.stack for series in maps if _has_adc(series)]), None)
        computed = [series for series in reversed(maps) if series.role == Role.CALCULATED_DWI]
        calculated = {b or HIGH_B: stack for series in computed for b, stack in series.stacks.items()}
        axes = [series.header.technique.phase_axis for series in self.members]
        images = DiffusionImages(
            acquired=dict(sorted(acquired.items())),
            calculated=dict(sorted(calculated.items())),
            adc=adc,
            unlabelled=unlabelled,
            phase_axis=next(filter(None, axes), None),
            is_one_acquisition=all(
                later.header.states_acquisition_time and later.is_with(earlier)
                for earlier, later in pairwise(self.acquired)
            ),
        )
        return images, list(dict.fromkeys([*parts, *(source[stack] for stack in images.stacks)]))

    def _fitting_maps(self) -> list[Series]:
        """List the maps that can be judged with the scan, the console's own first, and of those the latest.

        A cropped, resampled or half-sent map takes nothing from a scan that is whole without it.
        """
        maps = sorted(self.maps, key=lambda series: (not series.faults, not _is_afterthought(series)))[::-1]
        if not self.is_full:
            return maps
        first = self.acquired[0].stack
        return [s for s in maps if not s.faults and s.stack.is_like(first) and s.stack.coincides_with(first)]


def diffusion_scans(study: Sequence[Series]) -> list[DiffusionScan]:
    """Group the diffusion series of a study, which come oldest first.

    A map that could come from any of several scans is given to none.
    """
    scans: list[DiffusionScan] = []
    for series in study:
        if series.role == Role.DWI:
            if scan := next(
                (scan for scan in reversed(scans[-NEIGHBOURS:]) if _continues(scan, series)), None
            ):
                scan.acquired.append(series)
            else:
                scans.append(DiffusionScan([series]))
    maps = [s for s in study if s.role in (Role.ADC, Role.CALCULATED_DWI) or s.content == Content.TENSOR_MAP]
    for series in sorted(maps, key=lambda series: (_is_afterthought(series), series.role != Role.ADC)):
        place = bisect(scans, series.order, key=lambda scan: scan.members[0].order)
        near = scans[max(0, place - NEIGHBOURS) : place + NEIGHBOURS]
        sources = [scan for scan in near if _may_come_from(series, scan)]
        if sources := sources or [scan for scan in near if _is_later_map_of(series, scan)]:
            nearest = min(sources, key=lambda scan: _distance(series, scan))
            if len(sources) == 1 or any(map(series.is_with, nearest.members)):
                nearest.maps.append(series)
        elif series.role != Role.OTHER:
            scans.insert(place, DiffusionScan(maps=[series]))
    return scans


def clinical(
    scans: Sequence[DiffusionScan],
) -> tuple[dict[DiffusionScan, Purpose], dict[DiffusionScan, Note]]:
    """Give the purpose of each scan that counts as an attempt, and why each of the others does not."""
    aside = {scan: note for scan in scans if (note := _research(scan))}
    unsuspected = {scan for scan in scans if scan not in aside and not _named_tensor(scan)}
    if unsuspected:
        aside |= {scan: _TENSOR_NOTE for scan in scans if scan not in aside and scan not in unsuspected}
    rest = [scan for scan in scans if scan not in aside]

    for_adc = {scan for scan in rest if scan.is_full and not _is_high_b(scan)}
    for_adc = {scan for scan in for_adc if scan.has_middle_b or scan.is_unlabelled} or for_adc
    highest_b = max((b_value for scan in for_adc for b_value in scan.b_values), default=MIDDLE_B[1])
    alone = all(map(_is_high_b, rest))
    purposes = {}
    for scan in rest:
        above_the_rest = not scan.is_full and min(scan.b_values, default=0) > max(highest_b, 900)
        if _is_high_b(scan) or above_the_rest:
            gives_adc = scan.is_full or scan.images()[0].adc
            purposes[scan] = Purpose.ADC if gives_adc and alone else Purpose.HIGH_B
        elif scan in for_adc or not for_adc or any(series.ruled for series in scan.acquired):
            purposes[scan] = Purpose.ADC
        else:  # a clean reference image or a stray map must not outvote the scan that will be read
            text = "Not assessed: it is only part of a diffusion scan, and the study has a whole one."
            aside[scan] = Note(code="partial_scan", text=text)
    return purposes, aside


_TENSOR_NOTE = Note(code="tensor_scan", text="Not assessed: a tensor scan is no clinical DWI.")


def _is_high_b(scan: DiffusionScan) -> bool:
    return max(scan.b_values, default=0) > MIDDLE_B[1] and not scan.has_middle_b


def _research(scan: DiffusionScan) -> Note | None:
    if any(series.ruled for series in scan.members):
        return None
    stacks = [stack for series in scan.acquired for stack in series.stacks.values()]
    directions = max((len({each.frame.gradient for each in s.slices} - {None}) for s in stacks), default=0)
    if directions >= TENSOR_DIRECTIONS or any(series.content == Content.TENSOR_MAP for series in scan.maps):
        return _TENSOR_NOTE
    if not scan.members[0].stack.is_axial:
        return Note(code="not_axial", text="Not assessed: only axial diffusion scans are.")
    return None


def _named_tensor(scan: DiffusionScan) -> bool:
    first = scan.members[0]
    return (
        not first.ruled
        and len(scan.b_values) < 3
        and bool(TENSOR_NAME.search(first.header.series_description))
    )


def _continues(scan: DiffusionScan, series: Series) -> bool:
    last = scan.acquired[-1]
    if series.seconds_from(last) > MAX_SPLIT_GAP_S or not series.is_like(last):
        return False
    if set(series.b_values) & set(scan.b_values):  # a repeat, unless it is the trace of those directions
        derived = {each.header.technique.derived for each in (last, series)}
        return len(derived) == 2 and _is_directional(last) != _is_directional(series) and series.is_with(last)
    if not series.b_values or not scan.b_values:
        return _continues_unlabelled(scan, series)
    # Once a scan can give an ADC map, a b-value beyond either end of it is an acquisition of its own.
    other = DiffusionScan([series])
    for first, second in [(scan, other), (other, scan)]:
        beyond = second.b_values[0] > max(first.b_values[-1], 900) or second.b_values[-1] < first.b_values[0]
        if first.is_full and first.has_middle_b and beyond:
            return False
    return not (scan.is_full and other.is_full)


def _continues_unlabelled(scan: DiffusionScan, series: Series) -> bool:
    """Tell whether a series is the next b-value of a scan that is sent as a series for each, some unstated.

    A repeat is as bright as what it repeats, and another b-value is not.
    """
    parts = [*scan.acquired, series]
    if any(None in each.stacks and max(each.stack.repeats) > 1 for each in parts):
        return False
    if stated := [b_value for each in parts for b_value in each.b_values]:  # only b = 0 was left out
        return min(stated) > LOW_B and sum(not each.b_values for each in parts) == 1
    own, others = series.stack.brightness, [each.stack.brightness for each in scan.acquired]
    return series.is_with(scan.acquired[-1]) or all(
        own and other and max(own / other, other / own) > OTHER_WEIGHTING for other in others
    )


def _has_adc(series: Series) -> bool:
    return bool(series.adc) or series.role == Role.ADC


def _is_afterthought(series: Series) -> bool:
    """Tell whether a map may have been made long after its source, so that its time means nothing."""
    return series.header.technique.processed or not series.header.states_acquisition_time


def _is_later_map_of(series: Series, scan: DiffusionScan) -> bool:
    """Tell whether a map that fits no scan's time or place was made from this one, and is no new scan.

    Where a console sends only maps, those of a repeat are like the first ones, and bring an ADC.
    """
    first = scan.members[0]
    if series.role == Role.OTHER or series.ruled or series.order < first.order:
        return False
    if _is_afterthought(series) and not _is_afterthought(first):
        return True
    return series.role == Role.CALCULATED_DWI and any(map(_has_adc, scan.members)) and series.is_like(first)


def _is_directional(series: Series) -> bool:
    return any(each.frame.gradient for stack in series.stacks.values() for each in stack.slices)


def _may_come_from(series: Series, scan: DiffusionScan) -> bool:
    """A workstation may date a map long after its source. Part of a scan claims only maps of its time."""
    if scan.is_full and series.role != Role.OTHER:
        return series.is_like(scan.acquired[0])
    if series.role == Role.ADC and not scan.acquired:
        return False
    source_b = series.stack.slices[0].frame.b_value or 0  # many ADC maps state their source's highest
    if series.role == Role.ADC and LOW_B < source_b < min(scan.b_values, default=0):
        return False
    return any(series.is_with(member) for member in scan.members)


def _distance(series: Series, scan: DiffusionScan) -> tuple[float, bool, bool, int]:
    """Nearest in time; failing that, a whole scan, and the one just before."""
    behind = (series.header.series_number or 0) - (scan.members[0].header.series_number or 0)
    seconds = min(series.seconds_from(member) for member in scan.members)
    return seconds, not scan.is_full, behind < 0, abs(behind)
