"""The plan of a study: its scans, the T2 of each attempt, and what is still awaited. No pixel is read."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Self

from prostate_qc.dicom.anatomy import elsewhere
from prostate_qc.dicom.header import Header
from prostate_qc.dicom.load import DiffusionImages
from prostate_qc.dicom.series import Rules, Series, is_mr, no_rules, read_series, same_frame, stack_faults
from prostate_qc.dicom.stack import Stack
from prostate_qc.plan import identity
from prostate_qc.plan.acquisitions import MIDDLE_B, WEIGHTED_B, DiffusionScan, clinical, diffusion_scans
from prostate_qc.plan.facts import scan_facts
from prostate_qc.plan.pairing import USEFUL_DEPTH_MM, Pairing, is_survey, makeshift_ways
from prostate_qc.plan.protocol import is_second_plane, protocol_notes, telling_series
from prostate_qc.plan.scans import MAY_BE_CUT, T2, Attempt, PlannedScan
from prostate_qc.results import Note, Purpose, Recommendation, Role, SeriesDocument, StudyState

# A stack is taken for whole once it holds this share of the other's slices: plans seldom agree exactly.
SPANNING_SHARE = 0.97


@dataclass(frozen=True)
class Plan:
    """`first` names the patient. The code of `awaited` is the study's state meanwhile.

    `pelvic` holds the MR series that may show the prostate, oldest first, and `t2_verdicts` what is known of
    the T2s among them, by series UID. The transfer of the series in `broken_off` ended without a release.
    `turns` numbers the scanners in the order in which the patient lay on them, where that is known.
    """

    first: Header
    series: list[SeriesDocument]
    pelvic: list[Series]
    purposes: dict[DiffusionScan, Purpose]
    ignored: Note | None
    awaited: Note | None
    broken_off: frozenset[str]
    turns: dict[str, int]
    t2_verdicts: dict[str, Recommendation] = field(default_factory=dict)

    def with_verdicts(self, t2_verdicts: dict[str, Recommendation]) -> Self:
        """Pair the attempts again, now that the quality of the T2s is known."""
        return self if len(self._t2_series) < 2 else replace(self, t2_verdicts=t2_verdicts)

    @cached_property
    def attempts(self) -> list[Attempt]:
        """The clinical DWIs, oldest first."""
        pairing = Pairing(self._t2_series, self.t2_verdicts)
        attempts = [self._attempt(scan, purpose, pairing) for scan, purpose in self.purposes.items()]
        return sorted(attempts, key=self._turn)

    @cached_property
    def t2s(self) -> list[T2]:
        """The T2s to be judged, oldest first. Surveys of the pelvis are among them only if a DWI needs one.

        Then so are all of that kind, since the list must not change with the verdicts on it.
        """
        paired = {attempt.t2.series_uid: attempt.t2 for attempt in self.attempts if attempt.t2}
        needed = {makeshift_ways(series) for series in self._t2_series if series.uid in paired}
        judged = [each for each in self._t2_series if makeshift_ways(each) in needed or not is_survey(each)]
        return sorted((paired.get(series.uid) or self._t2(series) for series in judged), key=self._turn)

    @property
    def scans(self) -> list[PlannedScan]:
        """The T2s and the attempts, oldest first."""
        both = [*self.t2s, *self.attempts]
        both.sort(key=lambda scan: (scan.facts.acquired_at or datetime.min, scan.series_number or 0))
        return sorted(both, key=self._turn)

    @property
    def scanners(self) -> list[str]:
        """Those that made its scans, the one that made the latest last."""
        names = [scan.facts.scanner for scan in reversed(self.scans)] or [self.first.scanner]
        return list(dict.fromkeys(names))[::-1]

    @property
    def acquired_at(self) -> datetime | None:
        """When the latest scan ended. A series that was only derived from others moves nothing."""
        return max((scan.ended_at for scan in self.scans if scan.ended_at), default=self.first.acquired_at)

    @property
    def has_second_plane(self) -> bool:
        """Whether a sagittal or coronal T2 has come, or a 3D one from which they can be cut."""
        is_3d = any(series.header.technique.three_d for series in self._t2_series)
        return is_3d or any(map(is_second_plane, self.pelvic))

    @cached_property
    def conflicts(self) -> list[Note]:
        """Where the series disagree about the patient or the order."""
        return identity.conflicts(self.pelvic)

    def is_unconfirmed(self, confirmed_names: Collection[str]) -> bool:
        """Tell whether the scans carry names that staff have yet to confirm as one patient's."""
        scanned = [*self._t2_series, *(series for scan in self.purposes for series in scan.members)]
        return bool(self.conflicts) and identity.is_unconfirmed(scanned, confirmed_names)

    def damaged_repeats(self, scan: PlannedScan) -> list[Series]:
        """List the series of which nothing can be read, and which may be other attempts at a scan."""
        if isinstance(scan, T2):
            name = scan.stack.header.series_description
            return [each for each in self.damaged if name and each.header.series_description == name]
        return self._unreadable

    @cached_property
    def damaged(self) -> list[Series]:
        """The series of which nothing can be read."""
        return [series for series in self.pelvic if not series.stacks and series.faults]

    @cached_property
    def _t2_series(self) -> list[Series]:
        return [series for series in self.pelvic if series.role == Role.T2]

    @cached_property
    def _telling(self) -> list[Series]:
        return telling_series(self.pelvic)

    @cached_property
    def _unreadable(self) -> list[Series]:
        """Such a DWI may be the scan that will be read, so no other may be accepted in its place."""
        return [series for series in self.damaged if _may_be_dwi(series)]

    def _turn(self, scan: PlannedScan) -> int:
        return self.turns.get(scan.facts.scanner, 0)

    def _attempt(self, scan: DiffusionScan, purpose: Purpose, pairing: Pairing) -> Attempt:
        images, used = scan.images()
        dwi = used[0]
        t2 = pairing.partner(dwi)
        faults = [
            *_missing_from(images, used),
            *(fault for each in self._unreadable for fault in each.faults),
        ]
        is_weighted = max(images.acquired, default=0) >= MIDDLE_B[0] and len(_originals(images)) > 1
        is_deep = _is_numbered_through(images) or _has_all_slices(images.stacks[0], t2.stack if t2 else None)
        is_whole = not faults and is_weighted and is_deep
        if not (faults or is_whole):  # some consoles abort after their last image, so a whole scan is trusted
            faults = self._breaks(used, "cut_short")
        return Attempt(
            series_uids=tuple(dict.fromkeys(uid for series in [dwi, *scan.members] for uid in series.uids)),
            series_number=dwi.header.series_number,
            frame_of_reference_uid=dwi.header.frame_of_reference_uid,
            facts=scan_facts(dwi, scan.b_values),
            ended_at=max(filter(None, (series.ended_at for series in scan.acquired or [dwi])), default=None),
            faults=tuple(faults),
            whole=is_whole,
            purpose=purpose,
            images=images,
            t2=self._t2(t2, dwi.stack) if t2 else None,
            same_frame=not t2 or same_frame(t2.header, dwi.header),
            protocol=protocol_notes(t2, dwi, scan.b_values, purpose, self._telling),
        )

    def _t2(self, series: Series, dwi: Stack | None = None) -> T2:
        doubts = [] if series.stack.has_declared_slices else self._breaks([series], MAY_BE_CUT)
        return T2(
            series_uids=series.uids,
            series_number=series.header.series_number,
            frame_of_reference_uid=series.header.frame_of_reference_uid,
            facts=scan_facts(series),
            ended_at=series.ended_at,
            faults=series.faults or tuple(doubts),
            whole=not series.faults and _has_all_slices(series.stack, dwi),
            stack=series.stack,
            makeshift=makeshift_ways(series) > 0,
        )

    def _breaks(self, of_scan: Sequence[Series], code: str) -> list[Note]:
        broken = [series for series in of_scan if not self.broken_off.isdisjoint(series.own_uids)]
        return [Note(code=code, text=f"The transfer of {series.name} broke off.") for series in broken]


def plan_study(
    headers: Iterable[Header],
    rules: Rules = no_rules,
    *,
    assess_anyway: bool = False,
    cut_short: Collection[str] = (),
    scanners: Iterable[str] = (),
) -> Plan:
    """Plan one patient's study from its headers, at least one, in any order.

    `cut_short` holds the UIDs of the series whose transfer broke off. `scanners` gives the order of their
    turns, which their own clocks cannot be trusted for.
    """
    study = [_noting_cut(series) for series in read_series(headers, rules)]
    images = [series for series in study if is_mr(series)]
    away = set() if assess_anyway else set(elsewhere(images))
    pelvic = [series for series in images if series not in away]
    has_t2 = any(series.role == Role.T2 for series in pelvic)
    purposes, aside = clinical(diffusion_scans(pelvic))

    other_part = Note(code="other_body_part", text="These images show another part of the body.")
    not_mr = Note(code="not_mr", text="These objects are not MR images.")
    remarks = {series: not_mr for series in study if not is_mr(series)} | dict.fromkeys(away, other_part)
    remarks |= {series: note for scan, note in aside.items() for series in scan.members}
    # A screen shot or a map that names no body part does not make a brain exam wait for a prostate.
    ignored = None
    if not assess_anyway and not (has_t2 or purposes if away else images):
        ignored = other_part if away else not_mr
    by_number = sorted(study, key=lambda series: (series.header.series_number or 0, series.order))
    return Plan(
        first=([series for series in pelvic if series.role != Role.OTHER] or pelvic or study)[0].header,
        series=[each.document([remarks[each]] if each in remarks else []) for each in by_number],
        pelvic=pelvic,
        purposes=purposes,
        ignored=ignored,
        turns={name: turn for turn, name in enumerate(dict.fromkeys(scanners))},
        broken_off=frozenset(cut_short),
        awaited=None if ignored else _awaited(has_t2, bool(purposes), pelvic, aside),
    )


def _noting_cut(series: Series) -> Series:
    """Add a fault to a series that has fewer slices than it declares."""
    if series.role == Role.OTHER or series.faults or series.stack.has_declared_slices is not False:
        return series
    return replace(series, faults=(Note(code="cut_short", text=f"Only part of {series.name} has arrived."),))


def _awaited(
    has_t2: bool, has_dwi: bool, study: list[Series], aside: dict[DiffusionScan, Note]
) -> Note | None:
    if has_t2 and has_dwi:
        return None
    missing = " and no ".join(["axial T2"] * (not has_t2) + ["clinical DWI"] * (not has_dwi))
    damage = [fault.text for series in study if not series.stacks for fault in series.faults]
    sentences = [f"No {'readable ' * bool(damage)}{missing} has arrived.", *damage]
    sentences += [f"{scan.members[0].name.capitalize()}: {note.text}" for scan, note in aside.items()]
    state = StudyState.WAITING_FOR_DWI if has_t2 else StudyState.WAITING_FOR_T2
    return Note(code=state.value, text=" ".join(sentences[:4]))


def _missing_from(images: DiffusionImages, used: Sequence[Series]) -> list[Note]:
    """Say which images of an attempt have not arrived. `used` holds the series that they come from."""
    name = used[0].name
    faults = [fault for series in used for fault in series.faults]
    if len(used) > 1 and not faults:
        faults = stack_faults(images.stacks, f"the scan that begins with {name}")
    has_maps = images.adc or images.calculated
    if images.acquired and not (images.unlabelled or has_maps) and max(images.acquired) < WEIGHTED_B:
        text = f"Only b={max(images.acquired):g} of {name} has arrived, and no diffusion-weighted image."
        faults.append(Note(code="low_b_only", text=text))
    return faults


def _may_be_dwi(series: Series) -> bool:
    technique = series.header.technique
    return technique.diffusion and (technique.trace_of_acquired or not technique.derived)


def _has_all_slices(stack: Stack, other: Stack | None) -> bool:
    """Go by the scanner's own count where it gives one; else by reaching as far as the other series."""
    if (declared := stack.has_declared_slices) is not None:
        return declared
    if not other or not (other.is_axial and stack.is_axial):
        return False
    return stack.grid.extent_mm[2] >= USEFUL_DEPTH_MM and stack.share_of(other) >= SPANNING_SHARE


def _originals(images: DiffusionImages) -> list[Stack]:
    """List the stacks that were acquired, or the maps if there are only those."""
    return [stack for stack in [images.unlabelled, *images.acquired.values()] if stack] or images.stacks


def _is_numbered_through(images: DiffusionImages) -> bool:
    """Tell whether the images count from 1, one b-value after another: then the first has all its slices."""
    stacks = _originals(images)
    numbers = sorted(sorted(each.header.instance_number or 0 for each in s.slices) for s in stacks)
    in_turn = [number for of_stack in numbers for number in of_stack]
    return in_turn == list(range(1, len(in_turn) + 1)) and stacks[0].grid.extent_mm[2] >= USEFUL_DEPTH_MM
