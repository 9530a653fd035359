"""The administrator's pages: senders, scanners, tokens, erasure and the audit trail."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import select

from prostate_qc.store import scanners
from prostate_qc.store.access import audit, senders, tokens
from prostate_qc.store.tables import Study
from prostate_qc.store.upkeep import retention
from prostate_qc.web.access import Administrator
from prostate_qc.web.api.erasures import Search, patients_found
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Day, Text
from prostate_qc.web.paging import Paging
from prostate_qc.web.read_audit import Views
from prostate_qc.web.templating import render

router = APIRouter(include_in_schema=False)


@router.get("/administration")
def administration_page(
    request: Request, caller: Administrator, store: Ctx, db: Db, views: Views, erase: Text = ""
) -> Response:
    """`erase` is the key of a study whose patient is to be shown for erasure."""
    return render(
        request,
        caller,
        "administration.html",
        refusals=senders.refusals(db),
        admissions=senders.admissions(db),
        scanners=scanners.profiles(db),
        tokens=tokens.listed(db),
        retention=retention.in_force(db, store.settings),
        settings_days=store.settings.retention_days,
        patients=patients_found(db, views, caller.name, erase) if erase else None,
    )


@router.post("/administration/patients")
def patients_part(request: Request, caller: Administrator, db: Db, views: Views, wanted: Search) -> Response:
    """The part of that page that shows whom an erasure would take."""
    patients = patients_found(db, views, caller.name, wanted.search)
    return render(request, caller, "administration_patients.html", patients=patients)


@router.get("/audit")
def audit_page(
    request: Request,
    caller: Administrator,
    db: Db,
    views: Views,
    page: Paging,
    patient: Text = "",
    actor: Text = "",
    action: Text = "",
    uid: Text = "",
    since: Day = None,
    until: Day = None,
) -> Response:
    """The entries hold no names. The page looks them up, so those of an erased patient are gone."""
    views.note(caller.name, "read_audit_trail", [None])
    views.write()
    wanted = audit.Question(actor.strip(), action, uid.strip(), patient=patient, since=since, until=until)
    entries = page.rows(db, audit.matching(wanted))
    named = select(Study.study_uid, Study.key, Study.patient_name, Study.patient_id, Study.accession_number)
    studies = db.execute(named.where(Study.study_uid.in_({entry.study_instance_uid for entry in entries})))
    context = {"entries": entries, "studies": studies.all(), "actions": audit.actions(db), "wanted": wanted}
    return render(request, caller, "audit.html", page=page, **context)
