"""The preprocess worker's jobs. Each method is a `Job`, runs in the sandbox, and may run twice."""

from prostate_qc.assess.policy import refusal, without_gland
from prostate_qc.errors import UnusableImage
from prostate_qc.pipeline.jobs.outcomes import conclude, unfinished_dwi, unfinished_t2
from prostate_qc.pipeline.jobs.priority import priority
from prostate_qc.pipeline.jobs.progress import advance
from prostate_qc.results import DwiVerdict, Recommendation, Verdict
from prostate_qc.store.database import Store
from prostate_qc.store.jobs import Job, enqueue
from prostate_qc.store.tables import AnyAssessment, Assessment, T2Assessment, lock_unfinished


class Preprocess:
    def __init__(self, store: Store) -> None:
        self._store = store

    def plan(self, study_id: int) -> None:
        advance(self._store, study_id)

    def read_t2(self, assessment_id: str) -> None:
        if (work := unfinished_t2(self._store, assessment_id)) is None:
            return
        try:
            work.inputs.t2(work.t2)
        except UnusableImage as error:
            conclude(self._store, assessment_id, refusal(Verdict, error, work.t2.faults))
        else:
            self._hand_on(T2Assessment, assessment_id, Job.CHECK_T2)

    def read_pair(self, assessment_id: str) -> None:
        if (work := unfinished_dwi(self._store, assessment_id)) is None:
            return
        try:
            work.inputs.pair(assessment_id, work.attempt, work.t2)
        except UnusableImage as error:
            is_t2s = work.t2_verdict.recommendation is Recommendation.CANNOT_ASSESS
            verdict = (
                without_gland(work.t2_verdict) if is_t2s else refusal(DwiVerdict, error, work.attempt.faults)
            )
            conclude(self._store, assessment_id, verdict)
        else:
            self._hand_on(Assessment, assessment_id, Job.MEASURE)

    def draw_report(self, assessment_id: str) -> None:
        from prostate_qc.pipeline.jobs.report import draw_report  # its libraries are loaded only for a PACS

        draw_report(self._store, assessment_id)

    def _hand_on(self, kind: type[AnyAssessment], assessment_id: str, job: Job) -> None:
        with self._store.write() as session:
            if row := lock_unfinished(session, kind, assessment_id):
                enqueue(session, job, assessment_id, priority=priority(session, row.study))
