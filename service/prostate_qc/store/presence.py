"""Which exam is on a scanner's table, without trusting the console's clock.

A visit's *lag* is our time of its latest scan's arrival, less the console's time of that scan. It holds the
error of the console's clock and any delay in sending. One exam cannot tell those apart, but the exam before
it can: while the clock is left alone, live exams have about the same lag, and an old one has more.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import IntEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.store.tables import Scan, Study, Visit

LATE_AFTER = timedelta(minutes=20)  # a series is stamped when it starts, and a DWI can take ten minutes
LONGEST_SCAN = timedelta(minutes=10)
WRONGEST_CLOCK = timedelta(hours=15)  # the farthest time zone, with its summer time
ON_THE_TABLE = timedelta(minutes=10)  # for so long after a scan, its patient is surely still there
EXAMS_BEFORE = 20  # enough to learn the clock from
MOST_RECENT = 2000  # more arrivals within the hour than any console can send


class Proof(IntEnum):
    """What shows that an exam is being scanned now, the weakest first."""

    NONE = 0
    ON_TIME = 1  # the console's time is about ours
    PACED = 2  # its scans arrived as far apart as they were made, which no clock's error can fake


@dataclass(frozen=True)
class Arrival:
    """A visit. `scanned_at` is by the console's clock; `is_burst` if several scans came all at once."""

    study_id: int
    scanned_at: datetime | None
    received_at: datetime
    has_scans: bool
    is_paced: bool = False
    is_burst: bool = False

    @property
    def lag(self) -> timedelta | None:
        wall_time = self.received_at.astimezone().replace(tzinfo=UTC)  # stored as the console's times are
        return wall_time - self.scanned_at if self.scanned_at else None

    @property
    def proof(self) -> Proof:
        is_on_time = self.lag is not None and abs(self.lag) <= LATE_AFTER
        return Proof.PACED if self.is_paced else Proof.ON_TIME if is_on_time else Proof.NONE


@dataclass(frozen=True)
class Presence:
    """`latest` is the last exam that was scanned live, `is_sure` unless it could be one that was sent late.

    `newcomer` came live after it, but has no T2 or DWI yet. `late` holds those that were sent too late to be
    on the table, and `recent` all that were looked at; both are newest first.
    """

    latest: Arrival | None
    is_sure: bool
    newcomer: Arrival | None
    late: list[Arrival]
    recent: list[Arrival]


def presence(session: Session, scanner: str, since: datetime) -> Presence:
    """Go through a scanner's exams in the order of their arrival, from a few before `since` on."""
    arrivals = _arrivals(session, scanner, since)
    latest, is_sure, newcomer, late = None, False, None, []
    for arrival in arrivals:
        if not _follows(arrival, latest):
            late.append(arrival)
        elif arrival.has_scans:
            step = _step(arrival, latest)
            is_sure = arrival.proof > Proof.NONE or (step is not None and abs(step) <= LATE_AFTER)
            latest, newcomer = arrival, None
        else:
            newcomer = arrival
    return Presence(latest, is_sure, newcomer, late[::-1], arrivals[::-1])


def has_left(session: Session, arrival: Arrival) -> str | None:
    """Name the scanner that the patient has since been scanned on, if there is one."""
    later = select(Visit.scanner).filter_by(study_id=arrival.study_id, has_scans=True)
    later = later.where(Visit.received_at > arrival.received_at)
    return session.scalar(later.order_by(Visit.received_at.desc()).limit(1))


def _follows(arrival: Arrival, latest: Arrival | None) -> bool:
    """Tell whether an exam has taken the table from `latest`."""
    is_taken = latest is not None and arrival.received_at - latest.received_at < ON_THE_TABLE
    if arrival.scanned_at is None or arrival.lag is None:
        return not (is_taken and latest and latest.scanned_at)
    if latest is None or latest.scanned_at is None or (step := _step(arrival, latest)) is None:
        return arrival.proof > Proof.NONE or arrival.lag <= WRONGEST_CLOCK
    is_later = arrival.scanned_at >= latest.scanned_at
    if step <= LATE_AFTER:
        return is_later  # or it is the last series of the patient before
    # Either the exam is an old one, or the console's clock has been put back.
    if is_taken:
        return arrival.proof >= max(Proof.ON_TIME, latest.proof)
    return arrival.proof > Proof.NONE or (step <= WRONGEST_CLOCK and (is_later or not arrival.is_burst))


def _step(arrival: Arrival, before: Arrival | None) -> timedelta | None:
    """Tell how much more an exam lags than the one before."""
    return None if before is None or arrival.lag is None or before.lag is None else arrival.lag - before.lag


def _arrivals(session: Session, scanner: str, since: datetime) -> list[Arrival]:
    """List the visits of exams that were not pulled from an archive, oldest first."""
    own = select(Visit.study_id, Visit.scanned_at, Visit.received_at, Visit.has_scans, Study.pulled).join(
        Study
    )
    own = own.where(Visit.scanner == scanner).order_by(Visit.received_at.desc(), Visit.study_id.desc())
    recent = session.execute(own.where(Visit.received_at >= since).limit(MOST_RECENT))
    before = session.execute(own.where(Visit.received_at < since).limit(EXAMS_BEFORE))
    visits = [visit for visit in (*recent, *before) if not visit.pulled]
    times: dict[int, list[tuple[datetime, datetime]]] = {visit.study_id: [] for visit in visits}
    scans = select(Scan.study_id, Scan.scanner, Scan.scanned_at, Scan.received_at)
    for scan in session.execute(scans.where(Scan.study_id.in_(times), ~Scan.retired)):
        if scan.scanner == scanner and scan.scanned_at:
            times[scan.study_id].append((scan.scanned_at, scan.received_at))
    return [
        Arrival(study_id, scanned_at, received_at, has_scans, *_pace(times[study_id]))
        for study_id, scanned_at, received_at, has_scans, _ in reversed(visits)
    ]


def _pace(times: list[tuple[datetime, datetime]]) -> tuple[bool, bool]:
    """Tell whether scans arrived at the pace at which they were made, or far faster."""
    if not times or not (made := max(times)[0] - min(times)[0]):
        return False, False
    sent = max(times)[1] - min(times)[1]
    return made / 2 <= sent <= made + LONGEST_SCAN, sent < made / 2
