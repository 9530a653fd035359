"""Studies that share a Study Instance UID under different patient IDs. Each is told of the others."""

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from prostate_qc.dicom.series import series_name
from prostate_qc.plan.identity import MOST_NAMED
from prostate_qc.results import Note
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.tables import Study


def elsewhere(session: Session, study: Study) -> list[Note]:
    """Say which series came under another ID. The note names nobody, since that patient may be erased."""
    others = session.scalars(_others(study).limit(MOST_NAMED))
    numbers = dict.fromkeys(series.series_number for other in others for series in other.document().series)
    if not numbers:
        return []
    names = ", ".join(map(series_name, list(numbers)[:MOST_NAMED]))
    text = f"Part of this study came under another patient ID, and is kept apart: {names}."
    return [Note(code="patient_id_conflict", text=text)]


def tell_others(session: Session, study: Study) -> None:
    """Have the others planned again, now that this study's series have changed.

    No row of theirs is locked: the listener may hold one while it waits for this study's.
    """
    for other in session.scalars(_others(study).limit(MOST_NAMED)).all():
        enqueue(session, Job.PLAN, other.id, priority=Urgency.PLANNING.priority(other.id))


def _others(study: Study) -> Select[Study]:
    others = select(Study).where(Study.study_uid == study.study_uid, Study.id != study.id, ~Study.moved)
    return others.order_by(Study.id.desc())
