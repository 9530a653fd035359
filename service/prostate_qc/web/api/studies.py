"""REST: studies, their history, and requests to assess them again."""

import asyncio
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from prostate_qc.pipeline.jobs import requests
from prostate_qc.results import AssessmentDocument, Recommendation, StudyDocument
from prostate_qc.store import audit, listing
from prostate_qc.store.blinding import Sight
from prostate_qc.store.listing import StudyFilter
from prostate_qc.store.tables import Study
from prostate_qc.web.access import Technologist
from prostate_qc.web.changes import Watcher
from prostate_qc.web.context import Ctx
from prostate_qc.web.fields import Paging, Text
from prostate_qc.web.lookup import STUDY_PROBLEMS, PatientId, StudyUid, find_study
from prostate_qc.web.pages.status import has_ended
from prostate_qc.web.read_audit import Views

LONGEST_WAIT_S = 3600

router = APIRouter(prefix="/api/v1/studies", tags=["studies"])


class PastResult(BaseModel):
    published_at: datetime
    superseded_at: datetime | None = Field(description="Null for a result that is still current")
    assessment: AssessmentDocument


async def _study_filter(
    scanner: Text | None = None,
    patient_id: Text | None = None,
    accession_number: Text | None = None,
    recommendation: Recommendation | Literal[""] | None = None,
) -> StudyFilter:
    return StudyFilter(scanner, patient_id, accession_number, recommendation or None)


Wanted = Annotated[StudyFilter, Depends(_study_filter)]


@router.get("", response_model=list[StudyDocument])
def list_studies(caller: Technologist, store: Ctx, views: Views, wanted: Wanted, page: Paging) -> Response:
    """Study documents, newest first by their latest image. Filters match exactly; an empty one is ignored."""
    with store.read() as session:
        sight = Sight.of(session, caller)
        found = listing.newest(session, wanted, limit=page.limit + 1, offset=page.offset, sight=sight)
    studies = found[: page.limit]
    views.note(caller.name, "listed", [study.study_uid for study in studies])
    return Response(
        f"[{','.join(map(sight.json, studies))}]",
        headers=page.headers(has_more=len(found) > page.limit),
        media_type="application/json",
    )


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
) -> Response:
    """The study document.

    `wait` holds the request until the study is assessed, failed or ignored, with no attempt in progress and,
    given `after`, at a later revision. When the time is up, the answer is the document as it then stands.
    """

    def read() -> tuple[Study, str]:
        with store.read() as session:
            study = find_study(session, study_instance_uid, patient_id)
            return study, Sight.of(session, caller).json(study)

    deadline = asyncio.get_running_loop().time() + wait
    with changes.watch(study_instance_uid) as watch:
        study, document = await run_in_threadpool(read)
        holding = wait > 0
        while holding and not _is_settled(study, after):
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
        if row.document and row.published_at
    ]


class Queued(BaseModel):
    revision: int = Field(description="Give this as `after` to wait for the outcome")


@router.post("/{study_instance_uid}/retry", status_code=202, responses=STUDY_PROBLEMS)
def retry_study(
    caller: Technologist, store: Ctx, study_instance_uid: StudyUid, patient_id: PatientId = None
) -> Queued:
    """Run a failed study, or its failed attempts, again."""
    with store.write() as session:
        study = find_study(session, study_instance_uid, patient_id)
        queued = Queued(revision=study.revision)
        requests.retry(session, study)
        audit.record(session, caller.name, "retried", study_uid=study.study_uid)
    return queued


@router.post("/{study_instance_uid}/assess-anyway", status_code=202, responses=STUDY_PROBLEMS)
def assess_anyway(
    caller: Technologist, store: Ctx, study_instance_uid: StudyUid, patient_id: PatientId = None
) -> Queued:
    """Assess a study that was ignored as another body part, while its images are still kept."""
    with store.write() as session:
        study = find_study(session, study_instance_uid, patient_id)
        queued = Queued(revision=study.revision)
        requests.assess_anyway(session, study)
        audit.record(session, caller.name, "assessed_anyway", study_uid=study.study_uid)
    return queued


def _is_settled(study: Study, after: int | None) -> bool:
    return (after is None or study.revision > after) and has_ended(study.document())
