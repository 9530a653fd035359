"""Chores that keep every exam moving: timers, the sweep, and the jobs of dead workers."""

import time
from datetime import timedelta

from sqlalchemy import bindparam, select

from prostate_qc.pipeline.jobs.sweep import SWEEP_S, sweep
from prostate_qc.pipeline.runtime.chores import every
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.store import heartbeats
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.heartbeats import ServiceRole
from prostate_qc.store.jobs import JOBS_VERSION, client, request_plan
from prostate_qc.store.tables import Study, lock_study

ASK_AGAIN = timedelta(minutes=5)
FINISHED_JOBS_KEPT = timedelta(minutes=2)
_DUE = select(Study.id).where(Study.due_at <= bindparam("now")).limit(500)


def start(store: Store, role: ServiceRole) -> None:
    """Several replicas may do the same chore at once, without harm."""
    every(heartbeats.BEAT_S, _Rescuer(store).rescue_jobs)
    if role is not ServiceRole.PREPROCESS:
        return

    def plan_due_studies() -> None:
        with store.engine.connect() as connection:
            due = connection.scalars(_DUE, {"now": now()}).all()
        for study_id in due:
            with store.write() as session:
                if (study := lock_study(session, study_id)) and study.due_at and study.due_at <= now():
                    study.due_at = now() + ASK_AGAIN
                    request_plan(session, study_id)

    def queue_what_is_owed() -> None:
        sweep(store)

    def clear_away() -> None:
        with store.write() as session:
            heartbeats.forget_dead(session)
        queues, before = client(store.engine), (now() - FINISHED_JOBS_KEPT).isoformat()
        while finished := queues.list_workflows(
            status=["SUCCESS", "ERROR"],
            completed_before=before,
            limit=200,
            load_input=False,
            load_output=False,
        ):
            queues.delete_workflows([job.workflow_id for job in finished])

    def clear_older_releases_jobs() -> None:
        queues = client(store.engine)
        jobs = queues.list_workflows(load_input=False, load_output=False)
        if outdated := [job.workflow_id for job in jobs if job.app_version != JOBS_VERSION]:
            queues.delete_workflows(outdated)

    every(1, plan_due_studies)
    every(SWEEP_S, queue_what_is_owed)
    every(60, clear_away)
    every(6 * 3600, clear_older_releases_jobs)


class _Rescuer:
    """DBOS leaves a dead worker's jobs to a worker of the same name. Ours go back on their queue instead."""

    FULL_CHECK_S = 20

    def __init__(self, store: Store) -> None:
        self._store = store
        self._alive: set[str] = set()
        self._checked = 0.0

    def rescue_jobs(self) -> None:
        if self._processes() == self._alive and time.monotonic() - self._checked < self.FULL_CHECK_S:
            return
        queues = client(self._store.engine)
        running = queues.list_workflows(status="PENDING", load_input=False, load_output=False)
        alive = self._processes()  # read after the jobs, so that whoever has just taken one is among them
        if orphans := [job.workflow_id for job in running if job.executor_id not in alive]:
            queues.resume_workflows(orphans)
            log.warning("Took back the jobs of a dead worker", extra={"jobs": len(orphans)})
        self._alive, self._checked = alive, time.monotonic()

    def _processes(self) -> set[str]:
        with self._store.read() as session:
            return {process.process for process in heartbeats.alive(session)}
