"""The preprocess worker's jobs. Each method is a `Job`, runs in the sandbox, and may run twice."""

from contextlib import suppress
from pathlib import Path

from prostate_qc.assess.policy import cannot_assess
from prostate_qc.dicom.load import load_diffusion, load_volume
from prostate_qc.errors import ProstateQCError, UnusableImage
from prostate_qc.imaging.pair import prepare_pair, prepare_t2
from prostate_qc.imaging.volume import Volume
from prostate_qc.pipeline.jobs.outcomes import conclude, unfinished
from prostate_qc.pipeline.jobs.progress import advance, planned, priority
from prostate_qc.plan.attempts import T2
from prostate_qc.results import Note
from prostate_qc.store.database import Store
from prostate_qc.store.files import read_t2, t2_name, volume_to_bytes, write_durably, write_pair
from prostate_qc.store.jobs import Job, enqueue
from prostate_qc.store.tables import lock_study, lock_unfinished


class Preprocess:
    def __init__(self, store: Store) -> None:
        self._store = store

    def plan(self, study_id: int) -> None:
        advance(self._store, study_id)

    def read_t2(self, study_id: int, fingerprint: str) -> None:
        """Work ahead. If the T2 is unusable, its attempt will say so."""
        if (current := planned(self._store, study_id)) is None:
            return
        for t2 in current.plan.t2s:
            if t2.fingerprint == fingerprint:
                with suppress(ProstateQCError):
                    self._t2(self._store.files.folder(current.study_key), t2)
                    with self._store.write() as session:
                        if study := lock_study(session, study_id):
                            first = priority(session, study)
                            enqueue(session, Job.FIND_GLAND, study.key, fingerprint, priority=first)

    def read_pair(self, assessment_id: str) -> None:
        if (work := unfinished(self._store, assessment_id)) is None:
            return
        attempt, folder = work.attempt, work.folder
        try:
            t2 = self._t2(folder, work.t2)
            dwi = load_diffusion(attempt.images, lambda key: _received(folder, key))
            pair = prepare_pair(t2, dwi, same_frame=attempt.same_frame)
        except UnusableImage as error:
            conclude(self._store, assessment_id, cannot_assess(Note(code=error.code, text=str(error))))
            return
        write_pair(folder, assessment_id, pair)
        with self._store.write() as session:
            if assessment := lock_unfinished(session, assessment_id):
                enqueue(session, Job.MEASURE, assessment_id, priority=priority(session, assessment.study))

    def draw_report(self, assessment_id: str) -> None:
        from prostate_qc.pipeline.jobs.report import draw_report  # its libraries are loaded only for a PACS

        draw_report(self._store, assessment_id)

    def _t2(self, folder: Path, t2: T2) -> Volume:
        path = folder / t2_name(t2.fingerprint)
        if path.exists():
            return read_t2(folder, t2.fingerprint)
        volume = prepare_t2(load_volume(t2.stack, lambda key: _received(folder, key)))
        write_durably(path, volume_to_bytes(volume))
        return volume


def _received(folder: Path, key: str) -> bytes:
    try:
        return (folder / f"{key}.dcm").read_bytes()
    except FileNotFoundError:
        raise ProstateQCError("some of them are no longer on disk; send the exam again, then retry") from None
