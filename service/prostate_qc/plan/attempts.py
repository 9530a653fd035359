"""The plan of a study: its attempts, the T2 of each, and what is still awaited. No pixel is read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from prostate_qc.dicom.anatomy import elsewhere
from prostate_qc.dicom.header import Header, digest
from prostate_qc.dicom.load import DiffusionImages
from prostate_qc.dicom.series import Series, is_mr, read_series, same_frame, stack_faults
from prostate_qc.dicom.stack import Stack
from prostate_qc.plan.acquisitions import MIDDLE_B, WEIGHTED_B, DiffusionScan, clinical, diffusion_scans
from prostate_qc.plan.protocol import protocol_notes
from prostate_qc.results import Acquisition, Note, Purpose, Role, SeriesDocument, StudyState
from prostate_qc.settings import RoleRule

# A stack is taken for whole once it holds this share of the other's slices: plans seldom agree exactly.
SPANNING_SHARE = 0.97
USEFUL_DEPTH_MM = 40
WIDE_FIELD_MM = 300


@dataclass(frozen=True)
class T2:
    """`whole` is False while more slices may come."""

    series_uid: str
    stack: Stack
    whole: bool

    @property
    def fingerprint(self) -> str:
        return self.stack.fingerprint


@dataclass(frozen=True)
class Attempt:
    """One clinical DWI acquisition. If it is not `whole`, assess it only once its series have gone quiet."""

    dwi_series_uid: str
    images: DiffusionImages
    t2: T2 | None
    same_frame: bool
    whole: bool
    acquisition: Acquisition

    @property
    def key(self) -> str:
        return digest(self.dwi_series_uid)

    @property
    def source_key(self) -> str:
        """One of its images, from which results take their patient and study."""
        return self.images.stacks[0].header.key

    @property
    def fingerprint(self) -> str:
        """Changes with any input of the attempt's finding."""
        faults = [fault.text for fault in self.acquisition.faults]
        return digest(self.images.fingerprint, self.t2 and self.t2.fingerprint, self.same_frame, faults)


@dataclass(frozen=True)
class Plan:
    """`first` names the patient and the scanner. The code of `awaited` is the study's state meanwhile."""

    first: Header
    series: list[SeriesDocument]
    attempts: list[Attempt]
    t2s: list[T2]
    ignored: Note | None
    awaited: Note | None
    acquired_at: datetime | None


def plan_study(
    headers: Iterable[Header], rules: Sequence[RoleRule] = (), *, assess_anyway: bool = False
) -> Plan:
    """From the headers of one patient's study, at least one, in any order."""
    study = read_series(headers, rules)
    images = [series for series in study if is_mr(series)]
    away = [] if assess_anyway else elsewhere(images)
    pelvic = [series for series in images if series not in away]
    t2s = [series for series in pelvic if series.role == Role.T2]
    purposes, aside = clinical(diffusion_scans(pelvic))
    attempts = [_attempt(scan, purpose, t2s, pelvic) for scan, purpose in purposes.items()]

    other_part = Note(code="other_body_part", text="These images show another part of the body.")
    not_mr = Note(code="not_mr", text="These objects are not MR images.")
    remarks = {series: not_mr for series in study if not is_mr(series)} | dict.fromkeys(away, other_part)
    remarks |= {series: note for scan, note in aside.items() for series in scan.members}
    # A screen shot or a map that names no body part does not make a brain exam wait for a prostate.
    ignored = None
    if not assess_anyway and not (t2s or attempts if away else images):
        ignored = other_part if away else not_mr
    by_number = sorted(study, key=lambda series: (series.header.series_number or 0, series.order))
    return Plan(
        first=(pelvic or study)[0].header,
        series=[each.document([remarks[each]] if each in remarks else []) for each in by_number],
        attempts=attempts,
        t2s=[_t2(series) for series in t2s],
        ignored=ignored,
        awaited=None if ignored else _awaited(bool(t2s), bool(attempts), pelvic, aside),
        acquired_at=max((series.ended_at for series in study if series.ended_at), default=None),
    )


def _awaited(
    has_t2: bool, has_dwi: bool, study: list[Series], aside: dict[DiffusionScan, Note]
) -> Note | None:
    if has_t2 and has_dwi:
        return None
    missing = " and no ".join(["axial T2"] * (not has_t2) + ["clinical DWI"] * (not has_dwi))
    sentences = [f"No {missing} has arrived."]
    sentences += [fault.text for series in study if not series.stacks for fault in series.faults]
    sentences += [f"{scan.members[0].name.capitalize()}: {note.text}" for scan, note in aside.items()]
    state = StudyState.WAITING_FOR_DWI if has_t2 else StudyState.WAITING_FOR_T2
    return Note(code=state.value, text=" ".join(sentences[:4]))


def _attempt(scan: DiffusionScan, purpose: Purpose, t2s: list[Series], study: list[Series]) -> Attempt:
    images, used = scan.images()
    dwi = used[0]
    t2 = min(t2s, key=lambda t2: _unfitness(t2, dwi), default=None)
    faults = [fault for series in used for fault in series.faults]
    if len(used) > 1 and not faults:
        faults = stack_faults(images.stacks, f"the scan that begins with {dwi.name}")
    if images.acquired and not images.unlabelled and max(images.acquired) < WEIGHTED_B:
        text = f"Only b={max(images.acquired):g} of {dwi.name} has arrived, and no diffusion-weighted image."
        faults.append(Note(code="low_b_only", text=text))
    faults += [fault for series in study if _is_unreadable_dwi(series) for fault in series.faults]
    weighted = max(images.acquired, default=0) >= MIDDLE_B[0] and len(images.stacks) > 1
    technique = dwi.header.technique
    return Attempt(
        dwi_series_uid=dwi.uid,
        images=images,
        t2=_t2(t2, dwi.stack) if t2 else None,
        same_frame=not t2 or same_frame(t2.header, dwi.header),
        whole=not faults
        and weighted
        and (_is_numbered_through(images) or _has_all_slices(images.stacks[0], t2.stack if t2 else None)),
        acquisition=Acquisition(
            purpose=purpose,
            readout=technique.readout,
            field_strength_t=technique.field_strength_t,
            acquired_at=dwi.header.acquired_at,
            series_uids=[uid for series in scan.members for uid in series.uids],
            series_number=dwi.header.series_number,
            faults=[*faults, *(t2.faults if t2 else ())],
            protocol=protocol_notes(t2, dwi, scan.b_values, purpose, study),
        ),
    )


def _is_unreadable_dwi(series: Series) -> bool:
    """It may be the scan that will be read, so no other may be accepted in its place."""
    technique = series.header.technique
    return (
        not series.stacks and technique.diffusion and (technique.trace_of_acquired or not technique.derived)
    )


def _t2(series: Series, dwi: Stack | None = None) -> T2:
    return T2(series.uid, series.stack, not series.faults and _has_all_slices(series.stack, dwi))


def _has_all_slices(stack: Stack, partner: Stack | None) -> bool:
    """By the scanner's own count where it gives one; else by reaching as far as the other series."""
    if (declared := stack.has_declared_slices) is not None:
        return declared
    if not partner or not (partner.is_axial and stack.is_axial):
        return False
    return stack.grid.extent_mm[2] >= USEFUL_DEPTH_MM and stack.share_of(partner) >= SPANNING_SHARE


def _is_numbered_through(images: DiffusionImages) -> bool:
    """Numbered from 1 without a gap, one b-value after another: the first b-value can have no more slices."""
    numbers = sorted(sorted(each.header.instance_number or 0 for each in s.slices) for s in images.stacks)
    in_turn = [number for of_stack in numbers for number in of_stack]
    return (
        in_turn == list(range(1, len(in_turn) + 1)) and images.stacks[0].grid.extent_mm[2] >= USEFUL_DEPTH_MM
    )


def _unfitness(t2: Series, dwi: Series) -> tuple[object, ...]:
    """Least for a T2 that is usable, in the DWI's frame, intact, made for the prostate, and near in time."""
    grid, technique = t2.stack.grid, t2.header.technique
    together = same_frame(t2.header, dwi.header)
    overlap = max(t2.stack.share_of(dwi.stack), dwi.stack.share_of(t2.stack)) if t2.stack.is_axial else 1
    makeshift = [
        grid.extent_mm[:2].min() > WIDE_FIELD_MM,
        grid.spacing_mm[2] > 4.9,
        not t2.stack.is_axial,
        technique.fat_suppressed,
        technique.processed,
    ]
    times = t2.header.acquired_at, dwi.header.acquired_at
    later = (t2.header.series_number or 0) - (dwi.header.series_number or 0)
    return (
        grid.extent_mm[2] < USEFUL_DEPTH_MM or (together and overlap < 0.3),
        not together,
        not t2.ruled,
        bool(t2.faults),
        sum(map(bool, makeshift)),
        abs((times[0] - times[1]).total_seconds()) if times[0] and times[1] else 0,
        abs(later),
        later,
        t2.uid,
    )
