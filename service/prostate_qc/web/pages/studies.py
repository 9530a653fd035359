"""The list of studies, and the way from one study to the next."""

from functools import partial
from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.imaging.pictures import leading_figure
from prostate_qc.results import CheckResult, StudyDocument
from prostate_qc.store import listing
from prostate_qc.store.blinding import Sight
from prostate_qc.store.listing import StudyFilter
from prostate_qc.web.access import Technologist
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Text
from prostate_qc.web.lookup import find_by_key
from prostate_qc.web.pages.board import known_scanners
from prostate_qc.web.pages.status import leading
from prostate_qc.web.paging import Paging
from prostate_qc.web.read_audit import Views
from prostate_qc.web.study_filter import Wanted
from prostate_qc.web.templating import render

router = APIRouter(include_in_schema=False)


@router.get("/studies")
def studies_page(
    request: Request, caller: Technologist, store: Ctx, db: Db, views: Views, wanted: Wanted, page: Paging
) -> Response:
    sight = Sight.of_anyone(db)
    studies = {row.key: sight.document(row) for row in page.take(partial(listing.studies, db, wanted, sight))}
    views.note(caller.name, "listed", [study.study_instance_uid for study in studies.values()])
    return render(
        request,
        caller,
        "studies.html",
        studies=studies,
        figures={key: _figure(study, wanted) for key, study in studies.items()},
        wanted=wanted,
        query=query_of(wanted),
        scanners=known_scanners(store, db),
        checks=catalogue(),
        page=page,
    )


@router.get("/studies/{key}/step/{way}")
def step(_: Technologist, db: Db, wanted: Wanted, key: Text, way: Literal["next", "previous"]) -> Response:
    """Go on to a neighbour in the list that the study was opened from, or at its end back to the list."""
    study = find_by_key(db, key)
    found = listing.neighbour(db, wanted, Sight.of_anyone(db), study, 1 if way == "next" else -1)
    return RedirectResponse(f"/studies{f'/{found.key}' if found else ''}{query_of(wanted)}", 303)


def query_of(wanted: StudyFilter, **more: str) -> str:
    """Write a filter as the end of an address."""
    given = {name: value for name, value in (vars(wanted) | more).items() if value}
    return f"?{urlencode(given)}" if given else ""


def _figure(study: StudyDocument, wanted: StudyFilter) -> CheckResult | None:
    """Pick the figure that the study is listed for, and otherwise the one behind its verdict."""
    if (code := wanted.sort if wanted.sort in catalogue() else wanted.fault) is None:
        return leading_figure(scan) if (scan := leading(study)) else None
    scans = [scan for scan in study.scans if wanted.scanner in (None, scan.scanner)]
    found = [check for scan in scans for check in (*scan.checks, leading_figure(scan))]  # 0.1.0 has only that
    sign = 1 if catalogue()[code].worse_above != wanted.reverse else -1
    measured = [check for check in found if check and check.code == code and check.value is not None]
    return max(measured, key=lambda check: sign * (check.value or 0), default=None)
