"""Whose exam goes first."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from prostate_qc.results import StudyState
from prostate_qc.store.jobs import Urgency
from prostate_qc.store.tables import Instance, Study


def priority(session: Session, study: Study) -> int:
    """Put the latest arrival first. A scanner with a backlog yields to the others, an archive to all."""
    if study.pulled:
        return Urgency.ARCHIVE.priority(-study.id)  # in the order of arrival, so that each exam is finished
    others = select(Study.id).filter_by(state=StudyState.PROCESSING, scanner=study.scanner, pulled=False)
    has_backlog = session.scalar(others.where(Study.id != study.id).limit(1)) is not None
    arrival = session.scalar(select(func.max(Instance.id)).filter_by(study_id=study.id)) or 0
    return (Urgency.BACKLOG if has_backlog else Urgency.LIVE).priority(arrival)
