"""REST: what staff did about a verdict."""

from datetime import datetime
from typing import Self

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field, model_validator
from sqlalchemy.orm import Session

from prostate_qc.results import Recommendation
from prostate_qc.store import actions, listing
from prostate_qc.store.access.tokens import Caller
from prostate_qc.store.actions import Action, StaffAction, WentOnReason
from prostate_qc.store.blinding import Sight
from prostate_qc.store.tables import Scan
from prostate_qc.web.access import Technologist
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, Text, problems
from prostate_qc.web.lookup import STUDY_PROBLEMS, PatientId, StudyUid, find_any_assessment, find_study

ACTION_PROBLEMS = problems({404: "No such assessment", 409: "It shows no verdict"})

router = APIRouter(prefix="/api/v1", tags=["actions"])


class NewAction(Body):
    action: StaffAction
    reason: WentOnReason | None = Field(None, description="Required with `went_on`")

    @model_validator(mode="after")
    def _reasoned(self) -> Self:
        if (self.action is StaffAction.WENT_ON) != (self.reason is not None):
            raise ValueError("went_on needs a reason, and rescanned takes none")
        return self


class RecordedAction(BaseModel):
    assessment_id: str = Field(description="The scan's present assessment")
    series_uid: str = Field(description="The series that names the scan")
    recommendation: Recommendation = Field(description="The verdict that staff acted on")
    action: StaffAction
    reason: WentOnReason | None
    actor: str
    automatic: bool = Field(description="Recorded by the service, when a repeat arrived")
    at: datetime


@router.put("/assessments/{assessment_id}/action", responses=ACTION_PROBLEMS)
def record_action(caller: Technologist, store: Ctx, assessment_id: Text, done: NewAction) -> RecordedAction:
    """Record that the scan, a T2 or a DWI, was repeated, or why staff went on. This replaces any earlier."""
    with store.write() as session:
        scan, verdict = _judged_scan(session, caller, assessment_id)
        row = actions.record(session, scan, verdict, done.action, done.reason, actor=caller.name)
        return _recorded(session, row)


@router.delete("/assessments/{assessment_id}/action", status_code=204, responses=ACTION_PROBLEMS)
def undo_action(caller: Technologist, store: Ctx, assessment_id: Text) -> None:
    """Forget what was recorded about the scan. The audit trail keeps it."""
    with store.write() as session:
        actions.undo(session, _judged_scan(session, caller, assessment_id)[0], actor=caller.name)


@router.get("/studies/{study_instance_uid}/actions", responses=STUDY_PROBLEMS)
def list_actions(
    caller: Technologist, db: Db, study_instance_uid: StudyUid, patient_id: PatientId = None
) -> list[RecordedAction]:
    """What was done about each of the study's scans, oldest first."""
    study = find_study(db, study_instance_uid, patient_id)
    if not Sight.of(db, caller).sees(study):
        return []
    return [_recorded(db, row) for row in actions.of_study(db, study.id)]


def _judged_scan(session: Session, caller: Caller, assessment_id: str) -> tuple[Scan, Recommendation]:
    assessment = find_any_assessment(session, assessment_id)
    verdict = assessment.verdict.recommendation if assessment.verdict else None
    if verdict is None or not Sight.of(session, caller).sees(assessment.study):
        raise HTTPException(409, "This assessment shows no verdict to act on.")
    return assessment.scan, verdict


def _recorded(session: Session, row: Action) -> RecordedAction:
    own = {name: getattr(row, name) for name in RecordedAction.model_fields if hasattr(row, name)}
    assessment_id = listing.present_assessment_id(session, row.scan)
    return RecordedAction(assessment_id=assessment_id, series_uid=row.scan.series_uid, **own)
