"""What the live board shows for one scanner."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from prostate_qc.assess.exam import seen_from
from prostate_qc.results import Recommendation, StudyDocument, StudyState
from prostate_qc.store import actions, scans
from prostate_qc.store.actions import Action
from prostate_qc.store.blinding import Sight
from prostate_qc.store.presence import Arrival, has_left, presence
from prostate_qc.store.scanners import ScannerProfile
from prostate_qc.store.tables import Study
from prostate_qc.store.validations import is_validated
from prostate_qc.web.pages.status import has_ended

SETTLED_STAYS = timedelta(minutes=10)
UNSETTLED_STAYS = timedelta(minutes=30)  # long enough to empty the rectum, and to be scanned again
EARLIER_SHOWN = 4


@dataclass(frozen=True)
class Exam:
    """A study as one scanner knows it. `left_for` names the scanner that the patient went on to."""

    row: Study
    study: StudyDocument
    arrival: Arrival
    is_late: bool
    left_for: str | None

    @property
    def is_settled(self) -> bool:
        """Whether it asks nothing more of staff."""
        is_fine = self.study.recommendation in (None, Recommendation.ACCEPT)
        return has_ended(self.study) and is_fine and self.study.state is not StudyState.FAILED

    def is_shown(self, now: datetime, wait: timedelta) -> bool:
        """Tell whether it is recent enough for the large verdict. A series is awaited for `wait`."""
        stays = SETTLED_STAYS if self.is_settled else UNSETTLED_STAYS
        if not self.is_settled and not (self.study.t2_checks and self.study.assessments):
            stays += wait
        return not self.left_for and now - self.arrival.received_at < stays


@dataclass(frozen=True)
class Panel:
    """`is_sure` unless `current` may have been sent late. `just_arrived` surely was, a moment ago."""

    scanner: ScannerProfile
    current: Exam | None
    is_sure: bool
    is_validated: bool
    actions: list[Action]
    earlier: list[Exam]
    just_arrived: Exam | None


def panel_of(session: Session, scanner: ScannerProfile, now: datetime, wait: timedelta) -> Panel:
    """Gather a scanner's panel. `wait` is how long the service waits for a missing series."""
    sight = Sight.of_anyone(session)
    found = presence(session, scanner.name, now - UNSETTLED_STAYS - wait)

    def exam_of(arrival: Arrival | None) -> Exam | None:
        if arrival is None or (row := session.get(Study, arrival.study_id)) is None:
            return None
        study = seen_from(sight.document(row), scanner.name)
        if study.state is StudyState.ASSESSED and row.scanners[1:] and not study.assessments:
            study = study.model_copy(update={"state": StudyState.WAITING_FOR_DWI})  # on this scanner
        left_for = has_left(session, arrival) if len(study.scanners) > 1 else None
        return Exam(row, study, arrival, arrival in found.late, left_for)

    latest, newcomer = (
        exam if exam and exam.is_shown(now, wait) else None
        for exam in map(exam_of, [found.latest, found.newcomer])
    )
    # A localizer clears the last patient's green. But it may be a stray series, so it hides no call to act.
    current = latest if latest and not (newcomer and latest.is_settled) else newcomer
    others = [each for each in found.recent if not current or each is not current.arrival]
    earlier = list(filter(None, map(exam_of, others[:EARLIER_SHOWN])))
    fresh = (each for each in earlier if each.is_late and now - each.arrival.received_at < SETTLED_STAYS)
    own = (
        [each for each in scans.of_study(session, current.row.id) if each.scanner == scanner.name]
        if current
        else []
    )
    return Panel(
        scanner,
        current,
        is_sure=found.is_sure or current is not latest,
        is_validated=all(is_validated(session, scan) for scan in own) if own else scanner.validated,
        actions=actions.of_study(session, current.row.id) if current and sight.sees(current.row) else [],
        earlier=earlier,
        just_arrived=next(fresh, None),
    )
