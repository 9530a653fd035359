"""A scanner's software and protocols: what they are now, and when they changed."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from pydantic import Field
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from prostate_qc.plan.protocol_change import differences, is_among
from prostate_qc.results import Purpose, Role, ScanProtocol, Value
from prostate_qc.store.tables import Scan

ROLES = (Role.T2, Role.DWI)
LASTING_EXAMS = 3  # in a row: one or two may be a remedy, or a patient with an implant
USUAL_AMONG_SCANS = 30
CHANGES_AMONG_SCANS = 200


class Change(Value):
    at: datetime = Field(description="When the first scan after it came")
    text: str


class Setup(Value):
    """A scanner as its latest scans show it."""

    software_versions: dict[Role, str]
    protocols: dict[Role, list[ScanProtocol]] = Field(description="Those in regular use")
    scanner_clock: datetime | None = Field(exclude=True, default=None)


def scans_of(scanner: str, role: Role) -> Select[Scan]:
    """Start a query for a scanner's scans of one role, the last received first."""
    return select(Scan).filter_by(scanner=scanner, role=role, retired=False).order_by(Scan.received_at.desc())


def setup_of(session: Session, scanner: str) -> Setup:
    """Find a scanner's software and usual protocols. Pulled exams tell only until a live one has come."""
    software, protocols, clocks = {}, {}, []
    for role in ROLES:
        scans = session.scalars(scans_of(scanner, role).filter_by(live=True).limit(USUAL_AMONG_SCANS)).all()
        if not scans:
            last_made = scans_of(scanner, role).order_by(None).order_by(Scan.scanned_at.desc())
            scans = session.scalars(
                last_made.where(Scan.scanned_at.is_not(None)).limit(USUAL_AMONG_SCANS)
            ).all()
        if not scans:
            continue
        if version := next((scan.software_version for scan in scans if scan.software_version), None):
            software[role] = version
        protocols[role] = [each for kind in _by_purpose(scans) for each in _usual(kind)]
        clocks += [scans[0].scanned_at] if scans[0].scanned_at else []
    return Setup(software_versions=software, protocols=protocols, scanner_clock=max(clocks, default=None))


def changes_of(session: Session, scanner: str) -> list[Change]:
    """List the new software versions and lasting protocol changes among recent live scans, newest first."""
    found: dict[str, Change] = {}
    for role in ROLES:
        recent = scans_of(scanner, role).filter_by(live=True).limit(CHANGES_AMONG_SCANS)
        scans = session.scalars(recent).all()[::-1]
        for change in (
            *_of_software(scans),
            *(each for kind in _by_purpose(scans) for each in _lasting(kind)),
        ):
            found.setdefault(f"{change.at.date()} {change.text}", change)  # the T2 and the DWI both show it
    return sorted(found.values(), key=lambda change: change.at, reverse=True)


def by_exam(scans: Sequence[Scan]) -> list[list[Scan]]:
    """Group scans by their study, in their order."""
    exams: dict[int, list[Scan]] = {}
    for scan in scans:
        exams.setdefault(scan.study_id, []).append(scan)
    return list(exams.values())


def software_change(before: str, scan: Scan) -> str:
    """Word a scan's change of software."""
    return f"The software changed from {before} to {scan.software_version}."


def protocol_change(known: Sequence[ScanProtocol], scan: Scan) -> str:
    """Word how a scan departs from the nearest of the known protocols."""
    changes = min((differences(each, scan.protocol) for each in known), key=len)
    name = "high-b DWI" if scan.purpose is Purpose.HIGH_B else scan.role.upper()
    return f"The {name} protocol changed: {', '.join(changes)}."


def _by_purpose(scans: Sequence[Scan]) -> list[list[Scan]]:
    purposes = dict.fromkeys(scan.purpose for scan in scans)
    return [[scan for scan in scans if scan.purpose == purpose] for purpose in purposes]


def _usual(scans: Sequence[Scan]) -> list[ScanProtocol]:
    """List the protocols that enough exams used, or else the latest."""
    usual: list[ScanProtocol] = []
    for scan in scans:
        if not is_among(scan.protocol, usual):
            exams = {each.study_id for each in scans if is_among(each.protocol, [scan.protocol])}
            usual += [scan.protocol] * (len(exams) >= LASTING_EXAMS)
    return usual or [scans[0].protocol]


def _of_software(scans: Sequence[Scan]) -> Iterator[Change]:
    for before, scan in pairwise(scan for scan in scans if scan.software_version):
        if before.software_version != scan.software_version:
            yield Change(at=scan.received_at, text=software_change(before.software_version, scan))


def _lasting(scans: Sequence[Scan]) -> Iterator[Change]:
    first, *exams = by_exam([scan for scan in scans if scan.protocol.thickness_mm]) or [[]]
    known = [scan.protocol for scan in first]
    run: list[Scan] = []
    for exam in exams:
        run = [] if any(is_among(scan.protocol, known) for scan in exam) else [*run, exam[0]]
        if len(run) == LASTING_EXAMS:
            yield Change(at=run[0].received_at, text=protocol_change(known, run[-1]))
            known, run = [scan.protocol for scan in run], []
