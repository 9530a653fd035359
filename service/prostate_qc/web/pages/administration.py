"""The administrator's pages: scanners, tokens and the audit trail."""

from fastapi import APIRouter, Request, Response

from prostate_qc.store import audit, scanners, tokens
from prostate_qc.web.access import Administrator
from prostate_qc.web.context import Db
from prostate_qc.web.fields import Paging, Text
from prostate_qc.web.read_audit import Views
from prostate_qc.web.templating import render

router = APIRouter(include_in_schema=False)


@router.get("/administration")
def administration_page(request: Request, caller: Administrator, db: Db) -> Response:
    return render(
        request, caller, "administration.html", scanners=scanners.profiles(db), tokens=tokens.listed(db)
    )


@router.get("/audit")
def audit_page(
    request: Request,
    caller: Administrator,
    db: Db,
    views: Views,
    page: Paging,
    actor: Text = "",
    uid: Text = "",
) -> Response:
    views.write()
    found = audit.entries(db, actor=actor, study_uid=uid, limit=page.limit + 1, offset=page.offset)
    return render(
        request,
        caller,
        "audit.html",
        entries=found[: page.limit],
        page=page,
        has_more=len(found) > page.limit,
    )
