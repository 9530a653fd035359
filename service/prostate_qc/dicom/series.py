"""From header records to series: their role, their volumes and their faults."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from prostate_qc.dicom.copies import without_copies
from prostate_qc.dicom.header import Content, Header
from prostate_qc.dicom.limits import MR_CLASSES
from prostate_qc.dicom.roles import content_of, role_of, ruled_role
from prostate_qc.dicom.shells import as_stated, by_shell
from prostate_qc.dicom.stack import Slice, Stack, commonest_geometry
from prostate_qc.imaging.diffusion import LOW_B
from prostate_qc.results import Note, Role, SeriesDocument
from prostate_qc.settings import RoleRule

SAME_ACQUISITION_S = 30
MIN_MAIN_SHARE = 0.7  # of a T2's slices in one plane; a localizer has three
# Faults that say images are missing or unreadable, which sending them again may mend.
TRANSFER_FAULTS = {
    "cut_short",
    "missing_slice",
    "unequal_slices",
    "low_b_only",
    "too_few_slices",
    "unreadable_image",
    "unreadable_mosaic",
    "impossible_geometry",
    "unsupported_encoding",
    "mixed_geometry",
    "uneven_slices",
}

Rules = Callable[[str], Sequence[RoleRule]]  # the site's rules for a scanner, by its name

_CONTENT_OF_ROLE = {Role.ADC: Content.ADC, Role.CALCULATED_DWI: Content.CALCULATED}


@dataclass(frozen=True, eq=False)
class Series:
    """`stacks` holds its main images by b-value, or under None. `adc` is a map inside a diffusion series.

    `header` is that of its first image. It has several `uids` if each position was given its own, or if it
    stands for copies of itself. A `remark` says why it was set aside.
    """

    header: Header
    uids: tuple[str, ...]
    role: Role = Role.OTHER
    ruled: bool = False
    content: Content = Content.OTHER
    stacks: dict[float | None, Stack] = field(default_factory=dict)
    adc: Stack | None = None
    ended_at: datetime | None = None
    faults: tuple[Note, ...] = ()
    remark: Note | None = None

    @property
    def uid(self) -> str:
        return self.uids[0]

    @property
    def own_uids(self) -> set[str]:
        """Those that its images bear, without its copies'."""
        stacks = self.stacks.values()
        return {self.uid, *(each.header.series_instance_uid for stack in stacks for each in stack.slices)}

    @property
    def name(self) -> str:
        return series_name(self.header.series_number)

    @property
    def stack(self) -> Stack:
        """That of the lowest b-value."""
        return next(iter(self.stacks.values()))

    @property
    def b_values(self) -> list[float]:
        return [b_value for b_value in self.stacks if b_value is not None]

    @property
    def order(self) -> tuple[datetime, int, str]:
        return self.header.acquired_at or datetime.min, self.header.series_number or 0, self.uid

    def seconds_from(self, other: "Series") -> float:
        """Between the two acquisitions: 0 if they overlap, or if either is not dated."""
        first, second = sorted([self, other], key=lambda series: series.order)
        if not (first.ended_at and second.header.acquired_at):
            return 0
        return max(0, (second.header.acquired_at - first.ended_at).total_seconds())

    def is_like(self, other: "Series") -> bool:
        """Whether the two could come from one acquisition, or from repeats of one protocol."""
        axes = {series.header.technique.phase_axis for series in (self, other)} - {None}
        echoes_ms = self.stack.echo_time_ms, other.stack.echo_time_ms
        return (
            same_frame(self.header, other.header)
            and len(axes) < 2
            and (not (echoes_ms[0] and echoes_ms[1]) or abs(echoes_ms[0] - echoes_ms[1]) < 0.5)
            and self.stack.is_like(other.stack)
        )

    def is_with(self, other: "Series") -> bool:
        """Whether the two come from one acquisition."""
        return self.seconds_from(other) <= SAME_ACQUISITION_S and self.is_like(other)

    def document(self, remarks: Iterable[Note] = ()) -> SeriesDocument:
        """Describe the series for the study document."""
        header = self.stack.header if self.stacks else self.header
        return SeriesDocument(
            series_instance_uid=self.uid,
            series_number=header.series_number,
            description=header.series_description,
            role=self.role,
            b_values=sorted({each for b in self.b_values for each in as_stated(b, self.stacks[b].slices)}),
            rows=header.rows,
            columns=header.columns,
            slices=max((stack.positions for stack in self.stacks.values()), default=0),
            phase_axis=header.technique.phase_axis,
            notes=[*self.faults, *filter(None, [self.remark]), *remarks],
        )


def series_name(number: int | None) -> str:
    """Name a series as messages do."""
    return "the unnumbered series" if number is None else f"series {number}"


def same_frame(first: Header, second: Header) -> bool:
    """Tell whether two images share a frame of reference. One that was removed counts as the study's."""
    return len({first.frame_of_reference_uid, second.frame_of_reference_uid} - {""}) < 2


def no_rules(scanner: str) -> Sequence[RoleRule]:
    """Stand in for the rules of a site that has none."""
    return ()


def read_series(headers: Iterable[Header], rules: Rules = no_rules) -> list[Series]:
    """The series of one study, oldest first, whatever the order of `headers`."""
    found = sorted((_series(group, rules) for group in _grouped(headers)), key=lambda series: series.order)
    sources = [series for series in found if series.role == Role.DWI and len(series.b_values) > 1]
    found = [
        replace(series, role=Role.CALCULATED_DWI, content=Content.CALCULATED)
        if _may_be_calculated(series) and any(_is_calculated_from(series, source) for source in sources)
        else series
        for series in found
    ]
    return without_copies(found)


def stack_faults(stacks: Sequence[Stack], name: str) -> list[Note]:
    """What is missing from the stacks of one acquisition, which `name` stands for in the messages."""
    faults = []
    if holes := max(stack.holes for stack in stacks):
        text = f"{holes} {'slice is' if holes == 1 else 'slices are'} missing inside {name}."
        faults.append(Note(code="missing_slice", text=text))
    if not all(stack.even for stack in stacks):
        faults.append(Note(code="uneven_slices", text=f"The slices of {name} do not form an even stack."))
    if any(len(stack.repeats) > 1 or not stack.coincides_with(stacks[0]) for stack in stacks):
        text = f"Some slices of {name} have fewer images than others, so part of it is missing."
        faults.append(Note(code="unequal_slices", text=text))
    return faults


def _grouped(headers: Iterable[Header]) -> list[list[Header]]:
    by_uid: dict[str, dict[object, Header]] = defaultdict(dict)
    for header in headers:
        by_uid[header.series_instance_uid].setdefault(header.identity, header)
    groups: dict[object, list[Header]] = defaultdict(list)
    for uid, copies in by_uid.items():
        intact = {header.sop_instance_uid for header in copies.values() if not header.damage}
        kept = [
            header for header in copies.values() if not (header.damage and header.sop_instance_uid in intact)
        ]
        groups[_fragment_of(kept) or uid] += kept
    return [
        sorted(group, key=lambda h: (h.acquired_at or datetime.max, h.identity)) for group in groups.values()
    ]


def _fragment_of(headers: list[Header]) -> object:
    """What the pieces of one series share where a scanner (Canon V6.0) gives each position its own UID."""
    first = headers[0]
    if first.series_number is None or len({f.position_mm for header in headers for f in header.frames}) != 1:
        return None
    return first.frame_of_reference_uid, first.series_number, first.series_description


def _series(headers: list[Header], rules: Rules) -> Series:
    header = next((header for header in headers if header.frames), headers[0])
    uids = tuple(sorted({header.series_instance_uid for header in headers}))
    name = series_name(header.series_number)
    damage = {header.damage.code: header.damage.text for header in headers if header.damage}
    faults = [Note(code=code, text=f"{name.capitalize()}: {text}") for code, text in sorted(damage.items())]

    by_content: dict[Content, list[Slice]] = defaultdict(list)
    for each in headers:
        for number, frame in enumerate(each.frames):
            by_content[frame.content].append(Slice(each, number, frame))
    if not by_content:
        return Series(header, uids, faults=tuple(faults))
    content = next(content for content in Content if content in by_content)
    main = commonest_geometry(by_content[content])
    strays = len(by_content[content]) - len(main)
    inner_adc = by_content.get(Content.ADC) if content != Content.ADC else None

    if ruled := ruled_role(header, rules(header.scanner)):
        role, content = ruled, _CONTENT_OF_ROLE.get(ruled, Content.MAGNITUDE)
    else:
        content = content_of(main)
        role = role_of(main, content)
        if role == Role.T2 and len(main) < MIN_MAIN_SHARE * (len(main) + strays):
            role = Role.OTHER

    stacks = _stacks(main, role)
    if role != Role.OTHER:
        faults += stack_faults([s for b, s in stacks.items() if b is not None] or [stacks[None]], name)
        if strays:
            faults.append(Note(code="mixed_geometry", text=f"The images of {name} differ in size or angle."))
    return Series(
        header=header,
        uids=uids,
        role=role,
        ruled=bool(ruled),
        content=content,
        stacks=stacks,
        adc=Stack.of(commonest_geometry(inner_adc)) if inner_adc else None,
        ended_at=max((each.acquired_at for each in headers if each.acquired_at), default=None),
        faults=tuple(faults),
    )


def _stacks(slices: list[Slice], role: Role) -> dict[float | None, Stack]:
    if role == Role.T2:  # of a dual echo, the second
        longest_ms = max(each.frame.echo_time_ms or 0 for each in slices)
        return {
            None: Stack.of([s for s in slices if (s.frame.echo_time_ms or longest_ms) >= 0.8 * longest_ms])
        }
    if role not in (Role.DWI, Role.CALCULATED_DWI):
        return {None: Stack.of(slices)}
    return {b_value: Stack.of(shell) for b_value, shell in by_shell(slices).items()}


def _may_be_calculated(series: Series) -> bool:
    """With every name stripped, a calculated image is a derived lone b-value that its source lacks."""
    technique = series.header.technique
    return (
        series.role == Role.DWI
        and technique.derived
        and not (series.ruled or technique.trace_of_acquired)
        and len(series.b_values) == 1
        and series.b_values[0] > LOW_B
    )


def _is_calculated_from(series: Series, source: Series) -> bool:
    """It bears its source's time, or else is marked as further from the raw data than that."""
    own, theirs = series.header.technique, source.header.technique
    if series.b_values[0] in source.b_values:
        return False
    is_further = not theirs.derived and series.is_like(source)
    return is_further or (own.processed and not theirs.processed) or series.is_with(source)


def is_mr(series: Series) -> bool:
    """Tell whether a series holds MR images rather than reports or screen shots."""
    return series.header.sop_class_uid in MR_CLASSES
