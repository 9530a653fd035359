"""What people may ask of the workers. Each request joins the caller's transaction."""

from typing import TYPE_CHECKING

from sqlalchemy import update
from sqlalchemy.orm import Session

from prostate_qc.errors import ProstateQCError
from prostate_qc.results import AttemptState, StudyState
from prostate_qc.store.columns import now
from prostate_qc.store.files import grad_cam_name
from prostate_qc.store.intake import request_plan
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.tables import Assessment, Study, T2Assessment, lock_study

if TYPE_CHECKING:
    from prostate_qc.assess.prototypes import PrototypeSet


def retry(session: Session, study: Study) -> None:
    """Give the study's failed attempts two more tries."""
    _lock_with_pixels(session, study)
    failed = [
        session.execute(
            update(kind)
            .filter_by(study_id=study.id, state=AttemptState.FAILED, superseded_at=None)
            .values(state=AttemptState.RECEIVING, verdict=None)
            .returning(kind.id)
        ).all()
        for kind in (T2Assessment, Assessment)
    ]
    session.execute(update(Assessment).filter_by(study_id=study.id, verdict=None).values(has_pixels=True))
    if not any(failed) and study.state is not StudyState.FAILED:
        raise ProstateQCError("Nothing in this study has failed.")
    _reopen(session, study)


def assess_anyway(session: Session, study: Study) -> None:
    _lock_with_pixels(session, study)
    if study.state is not StudyState.IGNORED:
        raise ProstateQCError("This study is not ignored.")
    study.anyway = True
    _reopen(session, study)


def request_grad_cam(session: Session, assessment: Assessment, prototypes: "PrototypeSet") -> None:
    """`Files.grad_cam` has the result when it is ready."""
    _require_pixels(assessment.has_pixels)
    arguments = (assessment.id, prototypes.version, prototypes.vectors().tolist())
    name = grad_cam_name(assessment.id, prototypes.version)
    enqueue(session, Job.GRAD_CAM, *arguments, priority=Urgency.REQUESTED.priority(), once=name)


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
