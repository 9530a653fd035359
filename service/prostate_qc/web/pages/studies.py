"""The list of studies, and the view of one."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from prostate_qc.site import labels
from prostate_qc.store import actions, listing, scanners
from prostate_qc.store.blinding import Sight
from prostate_qc.web.access import Technologist
from prostate_qc.web.api.studies import Wanted
from prostate_qc.web.context import Db
from prostate_qc.web.fields import Paging, Text
from prostate_qc.web.lookup import find_assessment
from prostate_qc.web.pages.status import deciding
from prostate_qc.web.read_audit import Views
from prostate_qc.web.templating import render

router = APIRouter(include_in_schema=False)


@router.get("/studies")
def studies_page(
    request: Request, caller: Technologist, db: Db, views: Views, wanted: Wanted, page: Paging
) -> Response:
    sight = Sight.of_anyone(db)
    found = listing.newest(db, wanted, limit=page.limit + 1, offset=page.offset, sight=sight)
    studies = {row.key: sight.document(row) for row in found[: page.limit]}
    views.note(caller.name, "listed", [study.study_instance_uid for study in studies.values()])
    return render(
        request,
        caller,
        "studies.html",
        studies=studies,
        wanted=wanted,
        scanners=scanners.profiles(db),
        page=page,
        has_more=len(found) > page.limit,
    )


@router.get("/studies/{key}")
def study_page(
    request: Request, caller: Technologist, db: Db, views: Views, key: Text, assessment: Text = ""
) -> Response:
    row = listing.with_key(db, key)
    if row is None:
        raise HTTPException(404, "There is no such study.")
    sight = Sight.of_anyone(db)
    study, blind = sight.document(row), not sight.sees(row)
    superseded = [
        sight.scan(row, past.document)
        for past in listing.history(db, row)
        if past.superseded_at and past.document
    ]
    asked_for = (attempt for attempt in (*study.assessments, *superseded) if attempt.id == assessment)
    views.note(caller.name, "viewed", [row.study_uid])
    return render(
        request,
        caller,
        "study.html",
        study=study,
        assessment=next(asked_for, deciding(study)),
        superseded=superseded,
        scanner=scanners.profile(db, row.scanner),
        actions=[] if blind else actions.of_study(db, row.id),
        tasks=labels.tasks(db),
        labels=labels.of_study(db, row.id),
    )


@router.get("/assessments/{assessment_id}")
def assessment_page(_: Technologist, db: Db, assessment_id: Text) -> Response:
    assessment = find_assessment(db, assessment_id)
    return RedirectResponse(f"/studies/{assessment.study.key}?assessment={assessment.id}", 303)
