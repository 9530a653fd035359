"""REST: the site's scanners, their commissioning reports, and their validations."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Query
from pydantic import Field
from sqlalchemy.orm import Session

from prostate_qc.checks.catalogue import verify
from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.jobs import requests
from prostate_qc.results import Remedy
from prostate_qc.site.commissioning import known_warps, watch
from prostate_qc.site.commissioning.report import (
    Report,
    ValidationDocument,
    report_on,
    stored_report,
    validate,
    validations_of,
)
from prostate_qc.site.installed import limits_for
from prostate_qc.store import scanners, validations
from prostate_qc.store.access import audit
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.scanners import OwnLimits, Scanner, ScannerProfile
from prostate_qc.web.access import Administrator, Technologist
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, Text, problems
from prostate_qc.web.read_audit import Views

router = APIRouter(prefix="/api/v1/scanners", tags=["scanners"])
Name = Annotated[Text, Path(min_length=1, max_length=64)]
UNKNOWN = problems({404: "No such scanner"})
_NOT_COLUMNS = {"validated", "revision"}


class ScannerChange(Body):
    """A field that is left out keeps its value."""

    remedies: list[Remedy] | None = Field(
        None, max_length=len(Remedy), description="Null restores the default"
    )
    validated: bool = Field(
        False, description="True validates it on its present report, unless it is already"
    )
    shadow: bool = False
    limits: OwnLimits | None = Field(None, description="In place of all its own; null restores the settings'")
    revision: int | None = Field(None, description="Change nothing unless the scanner is still at this one")


class NewValidation(Body):
    report_id: str | None = Field(
        None, description="Refuse if the report is no longer the one with this `id`"
    )
    since: date | None = Field(None, description="As that report was asked for")


def _known(db: Db, name: Name) -> str:
    if db.get(Scanner, name) is None:
        raise HTTPException(404, "There is no such scanner.")
    return name


def _report(
    caller: Administrator,
    store: Ctx,
    db: Db,
    views: Views,
    name: Name,
    since: Annotated[date | None, Query(description="Count only scans made from this day on")] = None,
    validation: Annotated[
        int | None, Query(ge=0, lt=2**31, description="Give the report that this validation rests on")
    ] = None,
) -> Report:
    if validation is not None:
        if (stored := stored_report(db, name, validation)) is None:
            raise HTTPException(404, "No report is kept for such a validation.")
        return stored
    report = report_on(store, db, _known(db, name), since)
    named = [each.scan.study_instance_uid for task in report.against_readers for each in task.disagreements]
    views.note(caller.name, "listed", named)
    if waiting := report.without_labels.known_warps.waiting:
        with store.write() as session:
            for assessment_id in waiting:
                known_warps.request(session, assessment_id)
    return report


Reported = Annotated[Report, Depends(_report)]


@router.get("")
def list_scanners(_: Technologist, db: Db) -> list[ScannerProfile]:
    """Every scanner that has sent, or that the site has described."""
    return scanners.profiles(db)


@router.patch("/{name:path}", responses=problems({409: "The scanner is no longer at `revision`"}))
def change_scanner(caller: Administrator, store: Ctx, name: Name, change: ScannerChange) -> ScannerProfile:
    """Set a scanner's remedies, shadow mode, limits or validation, also before it first sends.

    Administrators only. Limits hold from the next scan on, and other limits end a validation.
    """
    given = change.model_fields_set
    with store.write() as session:
        before, limits = scanners.lock(session, name), limits_for(store, session, name)
        if change.revision not in (None, before.revision):
            raise HTTPException(409, "This scanner has been changed meanwhile. Reload, and try again.")
        _verify(store, change.limits or OwnLimits())
        scanners.change(
            session, name, **{field: value for field, value in change if field in given - _NOT_COLUMNS}
        )
        detail = f"{name}: {change.model_dump_json(exclude_unset=True, exclude={'revision'})}"
        audit.record(session, caller.name, "changed_scanner", detail=detail)
        if "remedies" in given:
            requests.remedies_changed(session, name)
        if limits_for(store, session, name) != limits:
            _end_validation(session, name, f"{caller.name} changed the limits.", caller.name)
        if "validated" in given and not change.validated:
            _end_validation(session, name, f"{caller.name} withdrew the validation.", caller.name)
        after = scanners.profile(session, name)
    if change.validated and not after.validated:
        validate_scanner(caller, store, name, NewValidation())
    with store.read() as session:
        return scanners.profile(session, name)


@router.get("/{name:path}/commissioning", responses=UNKNOWN)
def read_commissioning_report(report: Reported) -> Report:
    """The figures of the commissioning report. Administrators only, since it shows hidden verdicts.

    Asking for it queues the trials with known warps that it still lacks.
    """
    return report


@router.get("/{name:path}/validations", responses=UNKNOWN)
def list_validations(_: Administrator, db: Db, name: Name) -> list[ValidationDocument]:
    """Who validated the scanner, on what, and why each validation ended. Newest first."""
    return validations_of(db, _known(db, name))


@router.post(
    "/{name:path}/validations", status_code=201, responses=UNKNOWN | problems({409: "The report has changed"})
)
def validate_scanner(caller: Administrator, store: Ctx, name: Name, new: NewValidation) -> ValidationDocument:
    """Validate the scanner on its present report, which is kept. Administrators only."""
    with store.read() as session:
        report = report_on(store, session, _known(session, name), new.since)
    if new.report_id not in (None, report.id):
        raise HTTPException(409, "The report has changed since you opened it. Reload, and read it again.")
    with store.write() as session:
        validate(session, report, caller.name)
        return validations_of(session, name)[0]


@router.post("/{name:path}/baseline", status_code=204, responses=UNKNOWN)
def restart_charts(caller: Administrator, store: Ctx, name: Name) -> None:
    """Start the control charts anew from the next exam, as after a repair. Administrators only."""
    with store.write() as session:
        scanners.change(session, _known(session, name), baseline_from=now())
        audit.record(session, caller.name, "restarted_charts", detail=name)


def _verify(store: Store, own: OwnLimits) -> None:
    site = store.settings.limits
    if (own.acceptable_mm or site.acceptable_mm) > (own.severe_mm or site.severe_mm):
        raise ProstateQCError("The acceptable warp must not exceed the severe one.")
    verify(own.over(site))


def _end_validation(session: Session, name: str, why: str, by: str) -> None:
    if validation := validations.in_force(session, name):
        watch.end(session, validation, why, by=by)
