"""The preprocess worker's jobs. Each method is a `Job`, runs in the sandbox, and may run twice."""

from functools import partial
from pathlib import Path

from prostate_qc.assess.policy import refusal, without_gland
from prostate_qc.dicom.load import load_diffusion, load_volume
from prostate_qc.errors import ProstateQCError, UnusableImage
from prostate_qc.imaging.pair import finite_upright, prepare_pair, prepare_t2
from prostate_qc.imaging.volume import Volume
from prostate_qc.pipeline.jobs.outcomes import T2Work, conclude, unfinished_dwi, unfinished_t2
from prostate_qc.pipeline.jobs.priority import priority
from prostate_qc.pipeline.jobs.progress import advance
from prostate_qc.results import DwiVerdict, Verdict
from prostate_qc.store.database import Store
from prostate_qc.store.files import read_t2, write_pair, write_t2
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
            _prepare_t2(work)
        except UnusableImage as error:
            conclude(self._store, assessment_id, refusal(Verdict, error, work.t2.faults))
        else:
            self._hand_on(T2Assessment, assessment_id, Job.CHECK_T2)

    def read_pair(self, assessment_id: str) -> None:
        if (work := unfinished_dwi(self._store, assessment_id)) is None:
            return
        attempt = work.attempt
        try:
            t2 = _prepared_t2(work)
        except UnusableImage:
            conclude(self._store, assessment_id, without_gland(work.t2_verdict))
            return
        try:
            dwi = load_diffusion(attempt.images, partial(_received, work.folder))
            write_pair(work.folder, assessment_id, prepare_pair(t2, dwi, same_frame=attempt.same_frame))
        except UnusableImage as error:
            conclude(self._store, assessment_id, refusal(DwiVerdict, error, attempt.faults))
        else:
            self._hand_on(Assessment, assessment_id, Job.MEASURE)

    def draw_report(self, assessment_id: str) -> None:
        from prostate_qc.pipeline.jobs.report import draw_report  # its libraries are loaded only for a PACS

        draw_report(self._store, assessment_id)

    def _hand_on(self, kind: type[AnyAssessment], assessment_id: str, job: Job) -> None:
        with self._store.write() as session:
            if row := lock_unfinished(session, kind, assessment_id):
                enqueue(session, job, assessment_id, priority=priority(session, row.study))


def _prepared_t2(work: T2Work) -> Volume:
    try:
        return read_t2(work.folder, work.t2.stack.fingerprint)
    except FileNotFoundError:
        return _prepare_t2(work)


def _prepare_t2(work: T2Work) -> Volume:
    sent = finite_upright(load_volume(work.t2.stack, partial(_received, work.folder)))
    prepared = prepare_t2(sent)
    write_t2(work.folder, work.t2.stack.fingerprint, sent, prepared)
    return prepared


def _received(folder: Path, key: str) -> bytes:
    try:
        return (folder / f"{key}.dcm").read_bytes()
    except FileNotFoundError:
        raise ProstateQCError("some of them are no longer on disk; send the exam again, then retry") from None
