"""The sweep: it queues whatever the database says is owed and no job is working on.

Events only make that faster, so no lost job, failed try, crash or stepped clock strands anything.
"""

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from prostate_qc.pipeline.jobs.priority import priority
from prostate_qc.pipeline.jobs.requests import request_rebuild
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.results import AttemptState, StudyState
from prostate_qc.store.blinding import Sight
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.jobs import JOBS_VERSION, Job, Urgency, client, enqueue, request_plan
from prostate_qc.store.tables import Assessment, Study, T2Assessment, lock_unfinished

SWEEP_S = 5
_FIRST_JOB = {T2Assessment: Job.READ_T2, Assessment: Job.READ_PAIR}


def sweep(store: Store) -> None:
    """Queue what is owed. The jobs are listed after the debts, so that none just begun looks lost."""
    with store.read() as session:
        unfinished = {
            row.id: (kind, row.study_id)
            for kind in _FIRST_JOB
            for row in session.execute(
                select(kind.id, kind.study_id).filter_by(state=AttemptState.PROCESSING)
            )
        }
        stalled = set(_stalled(session)) - {study_id for _, study_id in unfinished.values()}
        reports = set(_owed_to_pacs(session)) if store.settings.pacs else set()
    damaged = list(store.files.lost.glob("*"))
    if not (unfinished or stalled or reports or damaged):
        return
    busy = _subjects_of_jobs(store)
    for assessment_id in unfinished.keys() - busy:
        kind, study_id = unfinished[assessment_id]
        with store.write() as session:
            if row := lock_unfinished(session, kind, assessment_id):
                log.warning("Queued a lost job again", extra={"study": study_id, "assessment": assessment_id})
                enqueue(session, _FIRST_JOB[kind], assessment_id, priority=priority(session, row.study))
    with store.write() as session:
        for study_id in stalled - busy:
            request_plan(session, study_id)
        for assessment_id in reports - busy:
            once = f"report-{assessment_id}-{now().timestamp() // 30:.0f}"  # one that fails is not hammered
            enqueue(session, Job.DRAW_REPORT, assessment_id, priority=Urgency.IDLE.priority(), once=once)
        for word in damaged:
            log.warning("Rebuilding a lost or damaged cache", extra={"assessment": word.name})
            request_rebuild(session, word.name)
            word.unlink(missing_ok=True)


def _stalled(session: Session) -> list[int]:
    """Find the studies that are under way with no timer, or with one from a clock since set back."""
    is_under_way = Study.state.in_([StudyState.RECEIVING, StudyState.PROCESSING]) & Study.due_at.is_(None)
    is_from_the_future = (Study.last_received_at > now()) & Study.due_at.is_not(None)
    return list(session.scalars(select(Study.id).where(or_(is_under_way, is_from_the_future))))


def _owed_to_pacs(session: Session) -> list[str]:
    owed = select(Assessment.id).filter_by(awaits_pacs=True, superseded_at=None).join(Study)
    return list(session.scalars(owed.where(Study.has_pixels, Sight.of_anyone(session).seen)))


def _subjects_of_jobs(store: Store) -> set[object]:
    """Gather the first argument of every job that is waiting or running: a study's id, or an assessment's."""
    jobs = client(store.engine).list_workflows(
        status=["ENQUEUED", "PENDING", "DELAYED"], app_version=JOBS_VERSION, load_output=False
    )
    return {job.input["args"][0] for job in jobs if job.input}
