"""What staff did about a verdict."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import ForeignKey, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.results import Recommendation
from prostate_qc.store.columns import Base, now
from prostate_qc.store.database import upsert


class StaffAction(StrEnum):
    RESCANNED = "rescanned"
    WENT_ON = "went_on"


class WentOnReason(StrEnum):
    """Why staff went on without a repeat."""

    LOOKS_DIAGNOSTIC = "looks_diagnostic"
    RADIOLOGIST_DECIDED = "radiologist_decided"
    PATIENT_UNABLE = "patient_unable"
    REPEAT_WOULD_NOT_HELP = "repeat_would_not_help"
    NO_TIME = "no_time"


class Action(Base):
    """One for each assessment: a second click corrects the first, and the audit trail keeps both."""

    __tablename__ = "actions"

    assessment_id: Mapped[str] = mapped_column(
        ForeignKey("assessments.id", ondelete="CASCADE"), primary_key=True
    )
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    recommendation: Mapped[Recommendation]
    action: Mapped[StaffAction]
    reason: Mapped[WentOnReason | None]
    actor: Mapped[str]
    at: Mapped[datetime]


def record(session: Session, assessment_id: str, **values: object) -> Action:
    values["at"] = now()
    first = upsert(session, Action).values(assessment_id=assessment_id, **values)
    session.execute(first.on_conflict_do_update(index_elements=["assessment_id"], set_=values))
    return session.get_one(Action, assessment_id, populate_existing=True)


def of_study(session: Session, study_id: int) -> list[Action]:
    """Oldest first."""
    return list(session.scalars(select(Action).where(Action.study_id == study_id).order_by(Action.at)))
