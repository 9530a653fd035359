"""What becomes of a study when one of its jobs has failed twice."""

from prostate_qc.results import AttemptState, DwiVerdict, Note, StudyState
from prostate_qc.store import metrics
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.jobs import Job, request_plan
from prostate_qc.store.tables import Assessment, T2Assessment, body_of, lock_study, lock_unfinished

STAGES = {
    Job.PLAN: "Sorting the series",
    Job.READ_T2: "Reading the images",
    Job.CHECK_T2: "Checking the T2",
    Job.READ_PAIR: "Reading the images",
    Job.MEASURE: "Measuring",
}


def note_failure(store: Store, job: Job, subject: object, cause: str) -> None:
    """Other jobs leave the study as it is: they work ahead, or beside the verdict."""
    with store.write() as session:
        if job in STAGES:
            reason = Note(code="processing_failed", text=f"{STAGES[job]} failed twice: {cause}.")
            if job is Job.PLAN and isinstance(subject, int) and (study := lock_study(session, subject)):
                update = {"recommendation": None, "deciding_assessment_id": None, "reasons": [reason]}
                study.body = body_of(study.document().model_copy(update=update))
                study.state, study.recommendation, study.due_at = StudyState.FAILED, None, None
                study.revision, study.plan_asked_at = study.revision + 1, None
                study.changed_at = now()
                store.bell.ring(session, STUDIES)
            elif job is not Job.PLAN:
                kind = T2Assessment if job in (Job.READ_T2, Job.CHECK_T2) else Assessment
                if row := lock_unfinished(session, kind, str(subject)):
                    row.state, row.verdict = AttemptState.FAILED, DwiVerdict(reasons=[reason])
                    request_plan(session, row.study_id)
        metrics.FAILURES.add(session, job.workflow)
