"""What the live board shows for a scanner, and above all which exam is the one on the table.

An exam is current if it is the scanner's latest by the scanner's own clock, arrived soon after it was
acquired, and sent something recently. Scanners write local time without a zone, so the zone is taken from
the browser, which stands in the same building.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from prostate_qc.results import StudyDocument
from prostate_qc.store import actions, listing
from prostate_qc.store.actions import Action
from prostate_qc.store.blinding import Sight
from prostate_qc.store.listing import StudyFilter
from prostate_qc.store.scanners import ScannerProfile
from prostate_qc.store.tables import Study
from prostate_qc.web.pages.status import has_ended

VERDICT_STAYS = timedelta(minutes=10)
WAITING_STAYS = timedelta(minutes=30)
LATE_AFTER = timedelta(minutes=20)  # a series is stamped when it starts, and a DWI can take ten minutes
CLOCK_AHEAD = timedelta(minutes=90)
EARLIER_SHOWN = 4


@dataclass(frozen=True)
class Exam:
    key: str
    study: StudyDocument
    received_at: datetime
    acquired_at: datetime | None

    @property
    def is_late(self) -> bool:
        """Also true of a finished exam whose time is missing or impossible, since it may be old."""
        if self.acquired_at is None:
            return has_ended(self.study)
        return not -CLOCK_AHEAD <= self.received_at - self.acquired_at <= LATE_AFTER


@dataclass(frozen=True)
class Panel:
    """`just_arrived` is a late or old exam that came in moments ago, which staff may be waiting for."""

    scanner: ScannerProfile
    current: Exam | None
    actions: list[Action]
    earlier: list[Exam]
    just_arrived: Exam | None


def _exam_of(row: Study, sight: Sight, room_now: datetime) -> Exam:
    study = sight.document(row)
    acquired_at = study.acquired_at and study.acquired_at.replace(tzinfo=room_now.tzinfo)
    return Exam(row.key, study, row.last_received_at, acquired_at)


def panel_of(session: Session, scanner: ScannerProfile, room_now: datetime) -> Panel:
    """`room_now` is the present time in the scanner's zone."""
    sight = Sight.of_anyone(session)
    rows = listing.newest(session, StudyFilter(scanner=scanner.name), limit=EARLIER_SHOWN + 1, sight=sight)
    latest = listing.last_acquired(session, scanner.name, before=room_now.replace(tzinfo=None) + CLOCK_AHEAD)
    if latest and latest not in rows:  # a flood of old exams has pushed it down the list
        rows.append(latest)
    exams = {row.id: _exam_of(row, sight, room_now) for row in rows}

    # A first image whose time is not yet known may be the next patient's, so it displaces any verdict.
    undated = (id_ for id_, exam in exams.items() if exam.acquired_at is None and _is_live(exam, room_now))
    current_id = next(undated, latest.id if latest and _is_live(exams[latest.id], room_now) else None)
    current = exams.pop(current_id) if current_id is not None else None
    earlier = list(exams.values())[:EARLIER_SHOWN]
    fresh = (exam for exam in earlier if exam.is_late and room_now - exam.received_at < VERDICT_STAYS)
    done = actions.of_study(session, current_id) if current_id is not None else []
    return Panel(scanner, current, done, earlier, next(fresh, None))


def _is_live(exam: Exam, room_now: datetime) -> bool:
    stays = VERDICT_STAYS if has_ended(exam.study) else WAITING_STAYS
    return not exam.is_late and room_now - exam.received_at < stays
