"""What people may ask of the workers. Each request joins the caller's transaction."""

from datetime import timedelta
from typing import TYPE_CHECKING

from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.dicom.header import Header, digest
from prostate_qc.errors import ProstateQCError
from prostate_qc.plan.identity import plain_name
from prostate_qc.results import StudyState
from prostate_qc.store.columns import now
from prostate_qc.store.jobs import Job, Urgency, enqueue, request_plan
from prostate_qc.store.tables import Assessment, Instance, Study, Visit, lock_study, reopen_failed

if TYPE_CHECKING:
    from prostate_qc.assess.prototypes import PrototypeSet

LONGEST_EXAM = timedelta(hours=2)


def retry(session: Session, study: Study) -> None:
    """Give the study's failed scans two more tries, and a report that PACS is still owed one at once."""
    _lock_with_pixels(session, study)
    owed = select(Assessment.id).filter_by(study_id=study.id, awaits_pacs=True, superseded_at=None)
    for assessment_id in (reports := session.scalars(owed).all()):
        enqueue(session, Job.DRAW_REPORT, assessment_id, priority=Urgency.REQUESTED.priority())
    has_failed = reopen_failed(session.connection(), study.id) or study.state is StudyState.FAILED
    if not (has_failed or reports):
        raise ProstateQCError("Nothing in this study has failed.")
    _reopen(session, study)


def assess_anyway(session: Session, study: Study) -> None:
    _lock_with_pixels(session, study)
    if study.state is not StudyState.IGNORED:
        raise ProstateQCError("This study is not ignored.")
    study.anyway = True
    _reopen(session, study)


def confirm_patient(session: Session, study: Study) -> None:
    """Take the word of staff that the names on the study's series are one patient's."""
    if lock_study(session, study.id) is None or study.state is not StudyState.WAITING_FOR_CONFIRMATION:
        raise ProstateQCError("This study is not waiting for a confirmation.")
    headers = session.scalars(select(Instance.header).filter_by(study_id=study.id, moved=False))
    study.confirmed_names = sorted(
        {plain_name(Header.model_validate_json(each).patient_name) for each in headers}
    )
    _reopen(session, study)


def remedies_changed(session: Session, scanner: str) -> None:
    """Give fresh advice to the exams that may still be on the scanner's table."""
    recent = select(Visit.study_id).where(Visit.scanner == scanner, Visit.received_at > now() - LONGEST_EXAM)
    for study_id in session.scalars(recent.join(Study).where(~Study.pulled)).all():
        request_plan(session, study_id)


def request_grad_cam(session: Session, assessment: Assessment, prototypes: "PrototypeSet") -> None:
    """`Files.grad_cam` has the result when it is ready."""
    _require_pixels(assessment.has_pixels)
    arguments = (assessment.id, prototypes.version, prototypes.vectors().tolist())
    name = digest("grad_cam", assessment.id, prototypes.version)
    enqueue(session, Job.GRAD_CAM, *arguments, priority=Urgency.REQUESTED.priority(), once=name)


def request_rebuild(session: Session, assessment_id: str) -> None:
    """Have an assessment's cached files made again from the received objects."""
    enqueue(
        session,
        Job.REBUILD,
        assessment_id,
        priority=Urgency.REQUESTED.priority(),
        once=f"rebuild-{assessment_id}",
    )


def request_embedding(session: Session, assessment: Assessment) -> None:
    """Embed the scan again with the present model."""
    _require_pixels(assessment.has_pixels)
    enqueue(session, Job.EMBED, assessment.id, priority=Urgency.IDLE.priority())


def _lock_with_pixels(session: Session, study: Study) -> None:
    _require_pixels(lock_study(session, study.id) is not None and study.has_pixels)


def _require_pixels(has_pixels: bool) -> None:
    if not has_pixels:
        raise ProstateQCError("The images have been deleted, their retention being over. Send them again.")


def _reopen(session: Session, study: Study) -> None:
    study.state = StudyState.PROCESSING
    study.revision += 1
    study.changed_at = now()
    request_plan(session, study.id)
