"""Moving a study on: plan it, start what is ready, retire what is outdated, and publish its document.

`advance` is the only writer of study documents. It may be called at any time, and by several processes.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from prostate_qc.assess.advice import DEFAULT_REMEDIES
from prostate_qc.assess.pi_qual import slips
from prostate_qc.assess.policy import may_be_incomplete
from prostate_qc.assess.study import Circumstances, Progress, study_document
from prostate_qc.dicom.header import Header
from prostate_qc.pipeline.jobs.other_patients import elsewhere
from prostate_qc.pipeline.jobs.planning import Basis, Planned, instances, planned
from prostate_qc.pipeline.jobs.priority import priority
from prostate_qc.pipeline.jobs.publishing import publish_assessment, publish_empty, publish_study, publish_t2
from prostate_qc.pipeline.jobs.requests import request_rebuild
from prostate_qc.plan.scans import MAY_BE_CUT, T2, Attempt, PlannedScan
from prostate_qc.results import AttemptState, Remedy, StudyState, Verdict
from prostate_qc.store import scanners, scans
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.intake import SURE_PAUSE
from prostate_qc.store.jobs import Job, enqueue
from prostate_qc.store.tables import AnyAssessment, Assessment, Instance, Study, T2Assessment, lock_study

WAITING = (StudyState.WAITING_FOR_T2, StudyState.WAITING_FOR_DWI)
CLOCKS_DIFFER = timedelta(seconds=5)  # at most, between the hosts of the roles
RECEIVING, PROCESSING, ASSESSED, FAILED = AttemptState


def advance(store: Store, study_id: int) -> None:
    while True:
        current = planned(store, study_id)  # outside the lock, since planning grows with the study
        with store.write() as session:
            if (study := lock_study(session, study_id)) is None:
                return None
            study.plan_asked_at = None
            if current and current.basis != Basis.of(study) and not study.arriving:
                continue  # it changed meanwhile, and a request for that may have been merged with this one
            if current is None and session.execute(instances(study_id).limit(1)).first() is None:
                return publish_empty(session, study)
            is_latest = current and current.basis.received >= study.planned  # or a newer plan is published
            if current and is_latest:
                return _Step(store, session, study, current).take()


class _Step:
    def __init__(self, store: Store, session: Session, study: Study, current: Planned) -> None:
        self._session, self._study, self._now = session, study, now()
        self._quiet = timedelta(seconds=store.settings.quiet_s)
        self._give_up_at = study.last_received_at + timedelta(seconds=store.settings.wait_s)
        of_t2s = {row.id: row for row in session.scalars(select(T2Assessment).filter_by(study_id=study.id))}
        of_dwis = select(Assessment).filter_by(study_id=study.id).options(undefer(Assessment.document))
        self._rows: dict[str, AnyAssessment] = {**of_t2s, **{row.id: row for row in session.scalars(of_dwis)}}
        self._current = current.paired_by(of_t2s)
        self._arriving = self._arriving_series()
        self._is_held = current.plan.is_unconfirmed(study.confirmed_names)
        self._scans = scans.follow_plan(session, study, self._current.plan, current.series_received_at)
        self._looks: list[datetime] = []  # when time alone could change the document

    def take(self) -> None:
        plan, gone = self._current.plan, self._current.without_pixels
        progress: dict[str, Progress] = {}
        for t2 in plan.t2s:
            if found := self._kept(t2) or self._of_t2(t2):
                progress[t2.key] = found
        for attempt in plan.attempts:
            of_t2 = progress.get(attempt.t2.key) if attempt.t2 else None
            progress[attempt.key] = self._kept(attempt) or self._of_attempt(attempt, of_t2)
        self._retire_all_but({each.id for each in progress.values()})

        around = Circumstances(
            remedies=self._remedies,
            usual=self._usual,
            timed_out=self._now >= self._give_up_at,
            confirmed_names=self._study.confirmed_names,
            elsewhere=elsewhere(self._session, self._study),
            revision=self._study.revision,
        )
        document = study_document(plan, progress, around)
        for t2_check in document.t2_checks:
            if isinstance(row := self._rows.get(t2_check.id), T2Assessment):
                publish_t2(self._session, row, t2_check)
        for position, (attempt, entry) in enumerate(zip(plan.attempts, document.assessments, strict=True)):
            if isinstance(row := self._rows.get(entry.id), Assessment):
                publish_assessment(self._session, row, entry, position, is_whole=attempt.whole)
                if row.state is ASSESSED and not row.has_pixels and gone.isdisjoint(attempt.series_uids):
                    request_rebuild(self._session, row.id)  # it was sent again after its retention
        for key, each in progress.items():
            if not each.verdict.recommendation:
                self._scans[key].recommendation = None

        if self._arriving:
            self._looks = [self._study.last_received_at + SURE_PAUSE]
        elif document.state in WAITING:
            self._looks.append(self._give_up_at)
        self._study.planned, self._study.due_at = self._current.basis.received, min(self._looks, default=None)
        publish_study(self._session, self._study, document, is_arriving=bool(self._arriving))

    def _arriving_series(self) -> set[str]:
        """Find the series that are growing now, and any that have grown since the plan was made."""
        study, current = self._study, self._current
        is_sending = study.arriving and not self._has_passed(study.last_received_at, SURE_PAUSE)
        series = {current.last_series_uid} if is_sending else set()
        if study.received > current.basis.received:
            rows = self._session.execute(instances(study.id).where(Instance.id > current.last_instance))
            series |= {current.last_series_uid}
            series |= {Header.model_validate_json(row.header).series_instance_uid for row in rows}
        return series

    def _kept(self, scan: T2 | Attempt) -> Progress | None:
        """Keep the last result of a scan that is past retention, or that an earlier release judged."""
        own, current = self._scans[scan.key].id, self._current
        rows = (row for row in self._rows.values() if row.scan_id == own and not row.superseded_at)
        if (row := next((row for row in rows if row.state is ASSESSED), None)) is None:
            return None
        is_past_retention = scan.series_uid in current.without_pixels
        if isinstance(row, Assessment) and isinstance(scan, Attempt) and row.verdict and row.document:
            is_unchanged = (
                scan.t2
                and scan.t2.stack.fingerprint == row.t2_fingerprint
                and max(current.series_received_at[uid] for uid in scan.series_uids) <= row.created_at
            )
            if row.verdict.model_version and not row.verdict.checks and (is_unchanged or is_past_retention):
                return Progress(row.id, row.state, row.verdict, row.document.advice)
        return _progress(row) if is_past_retention else None

    def _of_t2(self, t2: T2) -> Progress | None:
        """Start as soon as the sender pauses. What more slices could change waits until none can come."""
        name = self._current.assessment_id(t2)
        row = self._rows.get(name)
        if row and row.published_at and row.state is not RECEIVING:
            return _progress(row)
        needed_by = [each for each in self._current.plan.attempts if each.t2 and each.t2.key == t2.key]
        is_past = needed_by or t2.series_uid in self._current.without_pixels
        if row is None and is_past and all(map(self._kept, needed_by)):
            return None
        lacks_images = any(fault.code != MAY_BE_CUT for fault in t2.faults)
        if self._must_wait(t2) or (lacks_images and not self._is_quiet(t2)):
            return Progress(name, RECEIVING)
        row = self._started(row or T2Assessment(id=name), t2, t2, Job.READ_T2)
        is_doubtful = row.verdict and (t2.faults or may_be_incomplete(row.verdict))
        if is_doubtful and not (t2.whole or self._is_quiet(t2)):
            return Progress(name, RECEIVING)
        return _progress(row)

    def _of_attempt(self, attempt: Attempt, of_t2: Progress | None) -> Progress:
        name, t2 = self._current.assessment_id(attempt), attempt.t2
        row = self._rows.get(name)
        if row and row.published_at and row.state is not RECEIVING:
            return _progress(row)
        if t2 is None or of_t2 is None or self._must_wait(attempt) or self._must_wait(t2):
            return Progress(name, RECEIVING)
        if row is None and not all(self._is_complete(scan) or self._is_quiet(scan) for scan in (attempt, t2)):
            return Progress(name, RECEIVING)
        if of_t2.state is not ASSESSED:  # it shares the fate of its T2
            return Progress(name, of_t2.state, Verdict(reasons=of_t2.verdict.reasons))
        row = row or Assessment(id=name, dwi_series_uid=attempt.series_uid)
        return _progress(self._started(row, attempt, t2, Job.READ_PAIR))

    def _started(self, row: AnyAssessment, scan: PlannedScan, t2: T2, job: Job) -> AnyAssessment:
        """Queue the job of an assessment that is new, or is to be tried again."""
        if row.id not in self._rows:
            row.study, row.scan = self._study, self._scans[scan.key]
            row.state, row.t2_fingerprint = RECEIVING, t2.stack.fingerprint
            self._session.add(row)
            self._rows[row.id] = row
        if row.state is RECEIVING:
            row.state = PROCESSING
            enqueue(self._session, job, row.id, priority=priority(self._session, self._study))
        return row

    def _is_complete(self, scan: PlannedScan) -> bool:
        """Tell whether a scan is whole, with the calculated high b if one usually follows it."""
        return scan.whole and "dwi_high_b" not in slips(self._current.plan, scan, self._usual)

    def _is_quiet(self, scan: PlannedScan) -> bool:
        """Tell whether no image of the scan has come for a while, and if not, look again when none has."""
        latest = max(self._current.series_received_at[uid] for uid in scan.series_uids)
        if not (is_quiet := self._has_passed(latest, self._quiet)):
            self._looks.append(latest + self._quiet)
        return is_quiet

    def _must_wait(self, scan: PlannedScan) -> bool:
        return self._is_held or not self._arriving.isdisjoint(scan.series_uids)

    def _has_passed(self, since: datetime, wait: timedelta) -> bool:
        """Tell whether a wait is over. One that begins in the future is: the clock was stepped back."""
        return not -CLOCKS_DIFFER < self._now - since < wait

    def _retire_all_but(self, current: Collection[str]) -> None:
        for row in self._rows.values():
            if row.id in current:
                if row.superseded_at and row.verdict:  # its inputs are back, as when a T2 is chosen again
                    scans.note_verdict(row.scan, row.verdict)
                row.superseded_at = None
            elif row.published_at is None:
                self._session.delete(row)
            else:
                row.superseded_at = row.superseded_at or self._now
                if row.state is PROCESSING:  # a retry, whose job will now find nothing to do
                    row.state = RECEIVING

    def _remedies(self, scanner: str) -> Collection[Remedy]:
        listed = scanners.profile(self._session, scanner).remedies
        return DEFAULT_REMEDIES if listed is None else listed

    def _usual(self, scan: PlannedScan) -> Collection[str]:
        return scans.usual_essentials(self._session, self._scans[scan.key])


def _progress(row: AnyAssessment) -> Progress:
    return Progress(row.id, row.state, row.verdict or Verdict())
