"""Ending a validation when what it vouched for has changed: software, protocol, model or limits."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.results import Verdict
from prostate_qc.site.commissioning.history import (
    LASTING_EXAMS,
    USUAL_AMONG_SCANS,
    by_exam,
    protocol_change,
    scans_of,
    software_change,
)
from prostate_qc.site.installed import installed, limits_for
from prostate_qc.store import scanners, validations
from prostate_qc.store.access import audit
from prostate_qc.store.columns import now
from prostate_qc.store.scanners import Scanner
from prostate_qc.store.tables import Scan
from prostate_qc.store.validations import Validation

SERVICE = "prostate-qc"


def after_verdict(session: Session, scan: Scan, verdict: Verdict) -> None:
    """Compare a newly judged live scan with its scanner's validation. A new model restarts the charts."""
    if not scan.live:
        return
    model = verdict.model_version
    if model and model != session.scalar(select(Scanner.model_version).filter_by(name=scan.scanner)):
        scanners.note(session, scan.scanner, model_version=model, baseline_from=scan.received_at)
    validation = validations.in_force(session, scan.scanner)
    if validation is None or scan.received_at < validation.at:
        return
    if model and model != validation.model_version:
        end(session, validation, _new_model(validation, model), at=scan.received_at)
    elif not validation.has_software_of(scan):
        if not (validation.is_later_than(scan) and _ran_before(session, scan, validation)):
            why = software_change(validation.software_versions[scan.role], scan)
            end(session, validation, why, at=scan.received_at)
    elif not validation.has_protocol_of(scan):
        if _has_lasted(session, scan, validation):
            end(session, validation, protocol_change(validation.protocols[scan.role], scan))
    else:
        _fill_in(validation, scan)


def at_start(session: Session) -> None:
    """End every validation that was given for another model, or for other limits, than those now in force."""
    store = session.info["store"]
    model = installed(store).model_version
    for validation in session.scalars(select(Validation).filter_by(ended_at=None)).all():
        if validation.model_version != model:
            end(session, validation, _new_model(validation, model))
        elif validation.limits not in (None, limits_for(store, session, validation.scanner)):
            end(session, validation, "The limits in the settings changed.")


def end(
    session: Session, validation: Validation, why: str, *, by: str = SERVICE, at: datetime | None = None
) -> None:
    """End a validation, for a reason that is a sentence. Scans that came before `at` stay covered."""
    validation.ended_at, validation.why_ended = at or now(), why
    scanners.change(session, validation.scanner)
    audit.record(session, by, "ended_validation", detail=f"{validation.scanner}: {why}")


def _new_model(validation: Validation, model: str) -> str:
    return f"The model changed from {validation.model_version or 'an earlier one'} to {model}."


def _ran_before(session: Session, scan: Scan, validation: Validation) -> bool:
    """An old exam that is sent by hand states a version that the scanner has had before."""
    alike = scans_of(scan.scanner, scan.role).filter_by(software_version=scan.software_version)
    return session.scalar(alike.where(Scan.received_at < validation.at).limit(1)) is not None


def _has_lasted(session: Session, scan: Scan, validation: Validation) -> bool:
    alike = scans_of(scan.scanner, scan.role).filter_by(purpose=scan.purpose, live=True)
    since = session.scalars(alike.where(Scan.received_at >= validation.at).limit(USUAL_AMONG_SCANS)).all()
    exams = by_exam(since)[:LASTING_EXAMS]
    return len(exams) == LASTING_EXAMS and not any(
        validation.has_protocol_of(each) for exam in exams for each in exam
    )


def _fill_in(validation: Validation, scan: Scan) -> None:
    """A scanner that was validated before it sent is taken to be as its first scans show it."""
    if scan.software_version and scan.role not in validation.software_versions:
        validation.software_versions = validation.software_versions | {scan.role: scan.software_version}
    if scan.role not in validation.protocols:
        validation.protocols = validation.protocols | {scan.role: [scan.protocol]}
