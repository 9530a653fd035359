"""What becomes of a study when one of its jobs has failed twice."""

from prostate_qc.results import AttemptState, Finding, Note, StudyState
from prostate_qc.store import metrics
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.intake import request_plan
from prostate_qc.store.jobs import Job
from prostate_qc.store.tables import body_of, lock_study, lock_unfinished

STAGES = {Job.PLAN: "Sorting the series", Job.READ_PAIR: "Reading the images", Job.MEASURE: "Measuring"}


def note_failure(store: Store, job: Job, subject: object, cause: str) -> None:
    """Other jobs leave the study as it is: they work ahead, or beside the verdict."""
    with store.write() as session:
        if job in STAGES:
            reason = Note(code="processing_failed", text=f"{STAGES[job]} failed twice: {cause}.")
            if job is Job.PLAN and isinstance(subject, int) and (study := lock_study(session, subject)):
                update = {"recommendation": None, "deciding_assessment_id": None, "reasons": [reason]}
                study.body = body_of(study.document().model_copy(update=update))
                study.state, study.recommendation, study.due_at = StudyState.FAILED, None, None
                study.revision += 1
                study.changed_at = now()
                store.bell.ring(session, STUDIES)
            elif job is not Job.PLAN and (assessment := lock_unfinished(session, str(subject))):
                assessment.state, assessment.finding = AttemptState.FAILED, Finding(reasons=[reason])
                request_plan(session, assessment.study_id)
        metrics.FAILURES.add(session, job.workflow)
