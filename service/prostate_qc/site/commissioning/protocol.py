"""A scanner's protocol against each item of PI-RADS v2.1 and of the PI-QUAL v2 worksheet."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Literal

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.assess.pi_qual import ESSENTIALS, POINTS
from prostate_qc.results import Note, PiQual, ScanProtocol, Value
from prostate_qc.site.commissioning.statistics import Share
from prostate_qc.store.tables import Study

DECIDING_EXAMS = 5  # the latest, so that an item passes soon after the protocol is mended

# By the code of the note that `plan/protocol.py` writes on a departure: the item, and the setting that the
# headers must state for it to be judged.
PI_RADS = {
    "t2_thickness": ("T2 slices of at most 3 mm", "thickness_mm"),
    "t2_gap": ("No gap between the T2's slices", "thickness_mm"),
    "t2_field_of_view": ("A T2 field of view of 12 to 20 cm", "field_of_view_mm"),
    "t2_resolution": ("T2 pixels of at most 0.7 × 0.4 mm", "phase_pixel_mm"),
    "t2_second_plane": ("A sagittal or coronal T2", "field_of_view_mm"),
    "dwi_thickness": ("DWI slices of at most 4 mm", "thickness_mm"),
    "dwi_gap": ("No gap between the DWI's slices", "thickness_mm"),
    "dwi_field_of_view": ("A DWI field of view of 16 to 22 cm", "field_of_view_mm"),
    "dwi_resolution": ("DWI pixels of at most 2.5 mm", "phase_pixel_mm"),
    "dwi_echo_time": ("A TE of at most 90 ms", "echo_time_ms"),
    "dwi_repetition_time": ("A TR of at least 3000 ms", "repetition_time_ms"),
    "dwi_low_b": ("A low b-value of 0 to 100", "b_values"),
    "dwi_middle_b": ("A middle b-value of 800 to 1000", "b_values"),
    "dwi_high_b": ("A b-value of 1400 or more, acquired or calculated", "b_values"),
}


class ProtocolItem(Value):
    standard: Literal["PI-RADS v2.1", "PI-QUAL v2"]
    code: str
    text: str
    essential: bool
    passes: bool | None = Field(description="On most of the latest five exams; null if none could be judged")
    met: Share = Field(description="Of the exams on which it could be judged")
    departure: str | None = Field(description="How the latest exam that missed it did")


class _Scan(Value):
    scan_protocol: ScanProtocol = ScanProtocol()
    protocol: tuple[Note, ...] = ()


class Sheet(Value):
    """The little that is needed here of a study's document, which is slow to parse whole."""

    pi_qual: PiQual | None = None
    deciding_assessment_id: str | None = None
    t2_checks: tuple[_Scan, ...] = ()
    assessments: tuple[_Scan, ...] = ()


def sheets_of(session: Session, study_ids: Collection[int]) -> dict[int, Sheet]:
    """Load the sheets of studies, by study."""
    bodies = session.execute(select(Study.id, Study.body).where(Study.id.in_(study_ids)))
    return {study_id: Sheet.model_validate_json(body) for study_id, body in bodies}


def protocol_items(session: Session, study_ids: list[int]) -> list[ProtocolItem]:
    """Judge every item on some exams, given the latest first."""
    sheets = sheets_of(session, study_ids)
    answers: dict[tuple[str, str], list[bool]] = defaultdict(list)
    departures: dict[str, str] = {}
    for sheet in map(sheets.__getitem__, study_ids):
        for code, departure in _pi_rads(sheet):
            answers["PI-RADS v2.1", code].append(departure is None)
            if departure:
                departures.setdefault(code, departure.partition(";")[0])
        for item in sheet.pi_qual.items if sheet.pi_qual else []:
            if item.met is not None:
                answers["PI-QUAL v2", item.code].append(item.met)

    def item_of(standard: str, code: str, text: str) -> ProtocolItem:
        met, is_pi_rads = answers[standard, code], standard.startswith("PI-RADS")
        latest = met[:DECIDING_EXAMS]
        return ProtocolItem(
            standard=standard,
            code=code,
            text=text,
            essential=not is_pi_rads and code in ESSENTIALS,
            passes=2 * sum(latest) > len(latest) if latest else None,
            met=Share.true_of(met),
            departure=departures.get(code) if is_pi_rads else None,
        )

    return [
        *(item_of("PI-RADS v2.1", code, text) for code, (text, _) in PI_RADS.items()),
        *(item_of("PI-QUAL v2", code, text) for code, text in (ESSENTIALS | POINTS).items()),
    ]


def _pi_rads(sheet: Sheet) -> Iterator[tuple[str, str | None]]:
    """Give each item that the headers allow to be judged, with the departure if any scan has one."""
    notes = {note.code: note.text for scan in sheet.assessments for note in scan.protocol}
    for code, (_, setting) in PI_RADS.items():
        scans = sheet.t2_checks if code.startswith("t2") else sheet.assessments
        if code in notes or any(getattr(scan.scan_protocol, setting) for scan in scans):
            yield code, notes.get(code)
