"""REST: studies, their history, and requests to assess them again."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from prostate_qc.pipeline.jobs import requests
from prostate_qc.results import AssessmentDocument, StudyDocument
from prostate_qc.store import listing
from prostate_qc.store.access import audit
from prostate_qc.store.access.tokens import Caller
from prostate_qc.store.blinding import Sight
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Study
from prostate_qc.web.access import Technologist
from prostate_qc.web.changes import Watcher
from prostate_qc.web.context import Ctx
from prostate_qc.web.lookup import STUDY_PROBLEMS, PatientId, StudyUid, find_study
from prostate_qc.web.pages.status import IN_PROGRESS, has_ended
from prostate_qc.web.paging import Paging
from prostate_qc.web.read_audit import Views
from prostate_qc.web.study_filter import Wanted

LONGEST_WAIT_S = 3600

router = APIRouter(prefix="/api/v1/studies", tags=["studies"])


class PastResult(BaseModel):
    published_at: datetime
    superseded_at: datetime | None = Field(description="Null for a result that is still current")
    assessment: AssessmentDocument


@router.get("", response_model=list[StudyDocument])
def list_studies(caller: Technologist, store: Ctx, views: Views, wanted: Wanted, page: Paging) -> Response:
    """Study documents, newest first by their latest image unless sorted. An empty filter is ignored."""
    with store.read() as session:
        sight = Sight.of(session, caller)
        studies = page.take(partial(listing.studies, session, wanted, sight))
    views.note(caller.name, "listed", [study.study_uid for study in studies])
    body = f"[{','.join(map(sight.json, studies))}]"
    return Response(body, headers=page.response.headers, media_type="application/json")


@router.get("/{study_instance_uid}", response_model=StudyDocument, responses=STUDY_PROBLEMS)
async def read_study(
    caller: Technologist,
    store: Ctx,
    views: Views,
    changes: Watcher,
    study_instance_uid: StudyUid,
    patient_id: PatientId = None,
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT_S, description="Seconds to hold the request")] = 0,
    after: Annotated[int | None, Query(description="Also hold it until the revision is above this")] = None,
    until: Annotated[
        Literal["exam", "t2"], Query(description="With `t2`, the T2's verdict also ends the wait")
    ] = "exam",
) -> Response:
    """The study document.

    `wait` holds the request until the study is assessed, failed or ignored, with no attempt in progress and,
    given `after`, at a later revision. When the time is up, the answer is the document as it then stands.
    With `until=t2` it also ends once every T2 that has come is in `t2_checks` with its verdict.
    """

    def read() -> tuple[Study, str]:
        with store.read() as session:
            study = find_study(session, study_instance_uid, patient_id)
            return study, Sight.of(session, caller).json(study)

    deadline = asyncio.get_running_loop().time() + wait
    with changes.watch(study_instance_uid) as watch:
        study, document = await run_in_threadpool(read)
        holding = wait > 0
        while holding and not _is_settled(study, after, until):
            holding = await watch.changed(deadline)
            study, document = await run_in_threadpool(read)
    views.note(caller.name, "viewed", [study.study_uid])
    return Response(document, media_type="application/json")


@router.get("/{study_instance_uid}/history", responses=STUDY_PROBLEMS)
def read_history(
    caller: Technologist, store: Ctx, views: Views, study_instance_uid: StudyUid, patient_id: PatientId = None
) -> list[PastResult]:
    """Every result that the study has had, oldest first, with those that later images superseded."""
    with store.read() as session:
        study = find_study(session, study_instance_uid, patient_id)
        sight = Sight.of(session, caller)
        rows = listing.history(session, study)
    views.note(caller.name, "viewed", [study.study_uid])
    return [
        PastResult(
            published_at=row.published_at,
            superseded_at=row.superseded_at,
            assessment=sight.scan(study, row.document),
        )
        for row in rows
        if row.document and row.published_at and (sight.sees(study) or not row.superseded_at)
    ]


class Queued(BaseModel):
    revision: int = Field(description="Give this as `after` to wait for the outcome")


@router.post("/{study_instance_uid}/retry", status_code=202, responses=STUDY_PROBLEMS)
def retry_study(
    caller: Technologist, store: Ctx, study_instance_uid: StudyUid, patient_id: PatientId = None
) -> Queued:
    """Run a failed study or its failed scans again, and send a report that PACS is still owed."""
    return _reopened(store, caller, study_instance_uid, patient_id, requests.retry, "retried")


@router.post("/{study_instance_uid}/assess-anyway", status_code=202, responses=STUDY_PROBLEMS)
def assess_anyway(
    caller: Technologist, store: Ctx, study_instance_uid: StudyUid, patient_id: PatientId = None
) -> Queued:
    """Assess a study that was ignored as another body part, while its images are still kept."""
    return _reopened(store, caller, study_instance_uid, patient_id, requests.assess_anyway, "assessed_anyway")


@router.post("/{study_instance_uid}/confirm-patient", status_code=202, responses=STUDY_PROBLEMS)
def confirm_patient(
    caller: Technologist, store: Ctx, study_instance_uid: StudyUid, patient_id: PatientId = None
) -> Queued:
    """Confirm that series under different names are of one patient, so that the study gets its verdict."""
    return _reopened(
        store, caller, study_instance_uid, patient_id, requests.confirm_patient, "confirmed_patient"
    )


def _reopened(
    store: Store,
    caller: Caller,
    study_uid: str,
    patient_id: str | None,
    request: Callable[[Session, Study], None],
    audited_as: str,
) -> Queued:
    with store.write() as session:
        study = find_study(session, study_uid, patient_id)
        queued = Queued(revision=study.revision)
        request(session, study)
        audit.record(session, caller.name, audited_as, study_uid=study.study_uid)
    return queued


def _is_settled(study: Study, after: int | None, until: str) -> bool:
    if after is not None and study.revision <= after:
        return False
    document = study.document()
    t2s, is_planned = document.t2_checks, study.planned >= study.received  # or a repeat may be among the rest
    has_t2 = is_planned and bool(t2s) and not any(t2.state in IN_PROGRESS for t2 in t2s)
    return has_ended(document) or (until == "t2" and has_t2)
