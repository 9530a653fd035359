"""Moving a study on: plan it, start what is ready, retire what is outdated, and publish its document.

`advance` is the only writer of study documents. It may be called at any time, and by several processes.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session, undefer

from prostate_qc.assess.advice import DEFAULT_REMEDIES
from prostate_qc.assess.study import Outcome, study_document
from prostate_qc.dicom.header import Header, digest
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.plan.attempts import Attempt, Plan, plan_study
from prostate_qc.results import AssessmentDocument, AttemptState, Finding, StudyDocument, StudyState
from prostate_qc.store import metrics, scanners
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.files import t2_name
from prostate_qc.store.intake import SURE_PAUSE
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.tables import Assessment, Instance, Study, body_of, lock_study

WAITING = (StudyState.WAITING_FOR_T2, StudyState.WAITING_FOR_DWI)
PACS_DELAY_IF_PARTIAL_S = 120  # PACS cannot take a result back, and the rest of the series may yet come


@dataclass(frozen=True)
class Planned:
    """A study's plan as of its `received`-th object."""

    study_key: str
    plan: Plan
    received: int
    last_instance: int
    last_series_uid: str
    series_received_at: dict[str, datetime]

    def assessment_id(self, attempt: Attempt) -> str:
        return digest(self.study_key, attempt.key, attempt.fingerprint)

    def attempt(self, assessment_id: str) -> Attempt | None:
        return next((one for one in self.plan.attempts if self.assessment_id(one) == assessment_id), None)


def planned(store: Store, study_id: int) -> Planned | None:
    """None if the study has been erased, or was ignored and is past its retention."""
    with store.read() as session:
        study = session.get(Study, study_id)
    if study is None:
        return None
    return _planned(store, study_id, study.key, study.scanner, study.received, study.anyway)


@lru_cache(maxsize=4)
def _planned(
    store: Store, study_id: int, key: str, scanner: str, received: int, anyway: bool
) -> Planned | None:
    with store.read() as session:
        rows = session.execute(_instances(study_id)).all()
    if not rows:
        return None
    headers = [Header.model_validate_json(row.header) for row in rows]
    plan = plan_study(headers, store.settings.rules(scanner), assess_anyway=anyway)
    times = {header.series_instance_uid: row.received_at for header, row in zip(headers, rows, strict=True)}
    return Planned(key, plan, received, rows[-1].id, headers[-1].series_instance_uid, times)


def _instances(study_id: int) -> Select[int, str, datetime]:
    columns = (Instance.id, Instance.header, Instance.received_at)
    return select(*columns).filter_by(study_id=study_id).order_by(Instance.id)


def priority(session: Session, study: Study) -> int:
    """The latest arrival goes first, and a scanner with a backlog of its own yields to those without."""
    others = select(Study.id).filter_by(state=StudyState.PROCESSING, scanner=study.scanner)
    has_backlog = session.scalar(others.where(Study.id != study.id).limit(1)) is not None
    arrival = session.scalar(select(func.max(Instance.id)).filter_by(study_id=study.id)) or 0
    return (Urgency.BACKLOG if has_backlog else Urgency.LIVE).priority(arrival)


def advance(store: Store, study_id: int) -> None:
    while current := planned(store, study_id):  # outside the lock, since planning grows with the study
        with store.write() as session:
            if (study := lock_study(session, study_id)) is None:
                return
            if current.received >= study.planned:  # or another process has published a newer plan
                _Step(store, session, study, current).take()
                return


class _Step:
    def __init__(self, store: Store, session: Session, study: Study, current: Planned) -> None:
        self._store, self._session, self._study, self._current = store, session, study, current
        self._give_up_at = study.last_received_at + timedelta(seconds=store.settings.wait_s)
        self._now = now()
        self._profile = scanners.profile(session, study.scanner)
        self._arriving = self._arriving_series()
        rows = select(Assessment).filter_by(study_id=study.id).options(undefer(Assessment.document))
        self._rows = {row.id: row for row in session.scalars(rows)}

    def take(self) -> None:
        plan = self._current.plan
        attempts = {self._current.assessment_id(one): one for one in plan.attempts}
        for row in self._rows.values():
            if row.id in attempts:
                row.superseded_at = None
            elif row.published_at is None:
                self._session.delete(row)
            else:
                row.superseded_at = row.superseded_at or self._now
                if row.state is AttemptState.PROCESSING:  # a retry, whose job will now find nothing to do
                    row.state = AttemptState.RECEIVING
        outcomes = {attempt.key: self._outcome(name, attempt) for name, attempt in attempts.items()}
        self._read_t2s_ahead()
        remedies = self._profile.remedies
        document = study_document(
            plan,
            outcomes,
            scanner=self._study.scanner,
            revision=self._study.revision,
            remedies=DEFAULT_REMEDIES if remedies is None else remedies,
            timed_out=self._now >= self._give_up_at,
        )
        for position, entry in enumerate(document.assessments):
            if entry.id in self._rows and entry.state in (AttemptState.ASSESSED, AttemptState.FAILED):
                self._rows[entry.id].position = position
                self._publish_assessment(self._rows[entry.id], entry, attempts[entry.id])
        self._publish(document)

    def _arriving_series(self) -> set[str]:
        """The series that are growing now, and any that have grown since the plan was made."""
        study, current = self._study, self._current
        is_sending = study.arriving and self._now < study.last_received_at + SURE_PAUSE
        series = {current.last_series_uid} if is_sending else set()
        if study.received > current.received:
            newer = _instances(study.id).where(Instance.id > current.last_instance)
            rows = self._session.execute(newer)
            series |= {current.last_series_uid}
            series |= {Header.model_validate_json(row.header).series_instance_uid for row in rows}
        return series

    def _outcome(self, assessment_id: str, attempt: Attempt) -> Outcome:
        row = self._rows.get(assessment_id)
        if row and row.published_at and row.state is not AttemptState.RECEIVING:
            return Outcome(row.id, row.state, row.finding or Finding())
        if attempt.t2 is None or self._arriving & {*attempt.acquisition.series_uids, attempt.t2.series_uid}:
            return Outcome(assessment_id, AttemptState.RECEIVING)
        if row is None:
            if self._now < self._ready_at(attempt):
                return Outcome(assessment_id, AttemptState.RECEIVING)
            row = Assessment(id=assessment_id, study=self._study, dwi_series_uid=attempt.dwi_series_uid)
            row.state, row.t2_fingerprint = AttemptState.RECEIVING, attempt.t2.fingerprint
            self._session.add(row)
            self._rows[row.id] = row
        if row.state is AttemptState.RECEIVING:  # new, or to be retried
            row.state = AttemptState.PROCESSING
            enqueue(self._session, Job.READ_PAIR, row.id, priority=priority(self._session, self._study))
        return Outcome(row.id, row.state, row.finding or Finding())

    def _ready_at(self, attempt: Attempt) -> datetime:
        """Now, if its series are whole; else when those that may not be have gone quiet."""
        doubtful = [] if attempt.whole else [*attempt.acquisition.series_uids]
        if attempt.t2 and not attempt.t2.whole:
            doubtful.append(attempt.t2.series_uid)
        quiet, times = timedelta(seconds=self._store.settings.quiet_s), self._current.series_received_at
        return max((times[uid] + quiet for uid in doubtful), default=self._now)

    def _read_t2s_ahead(self) -> None:
        """The T2 comes minutes before the DWI, when nobody is waiting yet."""
        study, plan = self._study, self._current.plan
        begun = [attempt for attempt in plan.attempts if self._current.assessment_id(attempt) in self._rows]
        for t2 in [] if begun else plan.t2s:
            is_read = (self._store.files.folder(study.key) / t2_name(t2.fingerprint)).exists()
            if t2.series_uid not in self._arriving and not is_read:
                first = priority(self._session, study)
                once = f"t2-{study.id}-{t2.fingerprint}"
                enqueue(self._session, Job.READ_T2, study.id, t2.fingerprint, priority=first, once=once)

    def _publish_assessment(self, row: Assessment, entry: AssessmentDocument, attempt: Attempt) -> None:
        row.document, row.purpose = entry, entry.purpose
        row.published_at = row.published_at or self._now
        if entry.recommendation is None or row.recommendation is not None:
            return
        row.recommendation, row.local_p95_mm = entry.recommendation, entry.displacement.local_p95_mm
        row.published_at = self._now
        settings, study = self._store.settings, self._study
        delay_s = (self._now - study.last_received_at).total_seconds()
        metrics.count_verdict(self._session, study.scanner, entry.recommendation, delay_s)
        log.info("Assessed", extra={"study": study.id, "assessment": row.id, "seconds": round(delay_s, 3)})
        if settings.pacs and not self._profile.shadow:
            row.awaits_pacs = True
            wait_s = settings.quiet_s if attempt.whole else PACS_DELAY_IF_PARTIAL_S
            enqueue(self._session, Job.DRAW_REPORT, row.id, priority=Urgency.IDLE.priority(), delay_s=wait_s)

    def _publish(self, document: StudyDocument) -> None:
        study = self._study
        state = StudyState.RECEIVING if self._arriving else document.state
        body = body_of(document)
        study.planned, study.due_at = self._current.received, self._next_look(state)
        if document.recommendation and not study.recommendation and self._current.plan.awaited:
            metrics.VERDICTS.add(self._session, study.scanner, document.recommendation)  # it waited in vain
        if (state, body) != (study.state, study.body):
            study.state, study.body, study.recommendation = state, body, document.recommendation
            study.acquired_at, study.changed_at = document.acquired_at, self._now
            study.revision += 1
            self._store.bell.ring(self._session, STUDIES)

    def _next_look(self, state: StudyState) -> datetime | None:
        """When time alone could change the document."""
        if self._arriving:
            return self._study.last_received_at + SURE_PAUSE
        moments = [self._ready_at(attempt) for attempt in self._current.plan.attempts]
        if state in WAITING:
            moments.append(self._give_up_at)
        return min((moment for moment in moments if moment > self._now), default=None)
