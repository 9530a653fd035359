"""REST: what staff did about a verdict."""

from datetime import datetime
from typing import Self

from fastapi import APIRouter, HTTPException
from pydantic import Field, model_validator

from prostate_qc.results import Recommendation
from prostate_qc.store import actions, audit
from prostate_qc.store.actions import StaffAction, WentOnReason
from prostate_qc.store.blinding import Sight
from prostate_qc.web.access import Technologist
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, Row, Text, problems
from prostate_qc.web.lookup import STUDY_PROBLEMS, PatientId, StudyUid, find_assessment, find_study

router = APIRouter(prefix="/api/v1", tags=["actions"])


class NewAction(Body):
    action: StaffAction
    reason: WentOnReason | None = Field(None, description="Required with `went_on`")

    @model_validator(mode="after")
    def _reasoned(self) -> Self:
        if (self.action is StaffAction.WENT_ON) != (self.reason is not None):
            raise ValueError("went_on needs a reason, and rescanned takes none")
        return self


class RecordedAction(Row):
    assessment_id: str
    recommendation: Recommendation = Field(description="The verdict that staff acted on")
    action: StaffAction
    reason: WentOnReason | None
    actor: str
    at: datetime


@router.put(
    "/assessments/{assessment_id}/action",
    responses=problems({404: "No such assessment", 409: "It shows no verdict"}),
)
def record_action(caller: Technologist, store: Ctx, assessment_id: Text, done: NewAction) -> RecordedAction:
    """Record that the scan was repeated, or why staff went on. This replaces what was recorded before."""
    with store.write() as session:
        assessment = find_assessment(session, assessment_id)
        study = assessment.study
        if assessment.recommendation is None or not Sight.of(session, caller).sees(study):
            raise HTTPException(409, "This assessment shows no verdict to act on.")
        row = actions.record(
            session,
            assessment.id,
            study_id=study.id,
            recommendation=assessment.recommendation,
            actor=caller.name,
            **dict(done),
        )
        audit.record(session, caller.name, done.action, study_uid=study.study_uid, detail=done.reason or "")
        return RecordedAction.model_validate(row)


@router.get("/studies/{study_instance_uid}/actions", responses=STUDY_PROBLEMS)
def list_actions(
    caller: Technologist, db: Db, study_instance_uid: StudyUid, patient_id: PatientId = None
) -> list[RecordedAction]:
    """What was done about each of the study's verdicts, oldest first."""
    study = find_study(db, study_instance_uid, patient_id)
    if not Sight.of(db, caller).sees(study):
        return []
    return [RecordedAction.model_validate(row) for row in actions.of_study(db, study.id)]
