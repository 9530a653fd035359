"""The view of one study, and the long poll that keeps it current."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from prostate_qc.dicom.header import digest
from prostate_qc.results import AssessmentDocument
from prostate_qc.store import actions, listing, scanners, scans
from prostate_qc.store.blinding import Sight
from prostate_qc.store.columns import now
from prostate_qc.store.validations import is_validated
from prostate_qc.web.access import Technologist
from prostate_qc.web.changes import Watcher
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Text
from prostate_qc.web.lookup import find_any_assessment, find_by_key
from prostate_qc.web.pages.live import when_changed
from prostate_qc.web.pages.site_view import study_view
from prostate_qc.web.pages.status import leading
from prostate_qc.web.pages.studies import query_of
from prostate_qc.web.read_audit import Views
from prostate_qc.web.study_filter import Wanted
from prostate_qc.web.templating import TEMPLATES, render

PACS_OVERDUE = timedelta(minutes=3)  # the report on a partial series is held back for two

router = APIRouter(include_in_schema=False)


def _drawing(
    caller: Technologist, store: Ctx, views: Views, wanted: Wanted, key: Text, assessment: Text = ""
) -> Callable[[], str]:
    """Make the function that draws the study as it then stands. `assessment` picks the scan to show."""

    def draw() -> str:
        with store.read() as session:
            row, sight = find_by_key(session, key), Sight.of_anyone(session)
            study, is_seen = sight.document(row), sight.sees(row)
            history = listing.history(session, row) if is_seen else []
            superseded = [past.document for past in history if past.superseded_at and past.document]
            asked_for = (scan for scan in (*study.scans, *superseded) if scan.id == assessment)
            scan, own = next(asked_for, leading(study)), scans.of_study(session, row.id)
            dwi = scan if isinstance(scan, AssessmentDocument) else None
            owed = [each.published_at for each in history if each.awaits_pacs and not each.superseded_at]
            facts: dict[str, Any] = {
                "row": row,
                "study": study,
                "is_seen": is_seen,
                "scan": scan,
                "assessment": dwi,
                "superseded": superseded,
                "scanners": [scanners.profile(session, name) for name in study.scanners or [study.scanner]],
                "is_validated": bool(own) and all(is_validated(session, each) for each in own),
                "actions": actions.of_study(session, row.id) if is_seen else [],
                "awaits_pacs": any(now() - at > PACS_OVERDUE for at in owed if at),
                "site_view": study_view(session, caller, row, dwi),
            }
            views.note(caller.name, "viewed", [row.study_uid])
            template = TEMPLATES.get_template("study_live.html")
            return template.render(caller=caller, query_of=partial(query_of, wanted), **facts)

    return draw


Drawing = Annotated[Callable[[], str], Depends(_drawing)]


@router.get("/studies/{key}")
def study_page(request: Request, caller: Technologist, draw: Drawing) -> Response:
    return render(request, caller, "study.html", content=(html := draw()), version=digest(html))


@router.get("/studies/{key}/live")
async def live_study(draw: Drawing, store: Ctx, changes: Watcher, key: Text, seen: Text = "") -> Response:
    """The study view's content, as soon as it differs from the version `seen`."""

    def uid() -> str:
        with store.read() as session:
            return find_by_key(session, key).study_uid

    return await when_changed(changes, draw, seen, await run_in_threadpool(uid))


@router.get("/assessments/{assessment_id}")
def assessment_page(_: Technologist, db: Db, assessment_id: Text) -> Response:
    assessment = find_any_assessment(db, assessment_id)
    return RedirectResponse(f"/studies/{assessment.study.key}?assessment={assessment.id}", 303)
