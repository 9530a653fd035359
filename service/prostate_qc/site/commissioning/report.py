"""The commissioning report of one scanner, and validating the scanner on it."""

from datetime import date, datetime

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.dicom.header import digest
from prostate_qc.results import Limits, Role, Value
from prostate_qc.site.commissioning import drift, judged, watch
from prostate_qc.site.commissioning.against_readers import AgainstReaders, against_readers
from prostate_qc.site.commissioning.drift import ControlChart
from prostate_qc.site.commissioning.history import Change, Setup, changes_of, setup_of
from prostate_qc.site.commissioning.judged import Scope
from prostate_qc.site.commissioning.protocol import ProtocolItem, protocol_items
from prostate_qc.site.commissioning.without_labels import WithoutLabels, without_labels
from prostate_qc.site.grading import labels
from prostate_qc.site.installed import installed, limits_for
from prostate_qc.store import scanners, validations
from prostate_qc.store.access import audit
from prostate_qc.store.blinding import Sight
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.scanners import Scanner, ScannerProfile
from prostate_qc.store.validations import Protocols, Validation

LATEST_SCANS = 100  # a share of them is known to ±10 points at worst


class ValidationDocument(Value):
    id: int
    by: str
    at: datetime
    report_id: str | None = Field(description="Null for a validation from release 0.1.0")
    model_version: str
    limits: Limits | None
    software_versions: dict[Role, str]
    protocols: Protocols
    ended_at: datetime | None
    why_ended: str | None


class Report(Value):
    id: str = Field(
        description="Changes with the model, limits, software and the figures against the readers"
    )
    made_at: datetime
    scanner: ScannerProfile
    since: date | None = Field(description="Only scans made from this day on count")
    model_version: str
    limits: Limits
    setup: Setup
    validations: list[ValidationDocument] = Field(description="Newest first")
    changes: list[Change]
    against_readers: list[AgainstReaders] = Field(description="One for each task that has grades")
    without_labels: WithoutLabels
    protocol: list[ProtocolItem]
    charts: list[ControlChart]


def report_on(store: Store, session: Session, scanner: str, since: date | None = None) -> Report:
    """Draw up the report. It shows hidden verdicts and every reader's grades, so it is for administrators."""
    scope = Scope(scanner, installed(store).model_version, limits_for(store, session, scanner), since)
    readers = [found for task in labels.tasks(session) if (found := against_readers(session, scope, task))]
    latest = judged.load(session, session.scalars(scope.scan_ids().limit(LATEST_SCANS)).all(), scope.limits)
    exams = list(dict.fromkeys(scan.assessment.study_id for scan in latest.values()))
    setup = setup_of(session, scanner)
    rests_on = [scope, setup.software_versions, *((each.task, each.confusion) for each in readers)]
    return Report(
        id=digest(*map(repr, rests_on))[:12],
        made_at=now(),
        scanner=scanners.profile(session, scanner),
        since=since,
        model_version=scope.model_version,
        limits=scope.limits,
        setup=setup,
        validations=validations_of(session, scanner),
        changes=changes_of(session, scanner),
        against_readers=readers,
        without_labels=without_labels(
            session, scope, [scan for scan in latest.values() if scan.is_of(scope.model_version)]
        ),
        protocol=protocol_items(session, exams),
        charts=drift.charts(session, scanner, Sight(frozenset())),
    )


def validations_of(session: Session, scanner: str) -> list[ValidationDocument]:
    """List a scanner's validations, newest first."""
    rows = validations.of_scanner(session, scanner)
    return [ValidationDocument.model_validate(row, from_attributes=True) for row in rows]


def validate(session: Session, report: Report, by: str) -> Validation:
    """Record that the site stands by a report. The charts then take the scanner's last change as normal.

    The report is kept without its single scans, so that it names no patient and outlives an erasure.
    """
    name = scanners.lock(session, report.scanner.name).name
    if earlier := validations.in_force(session, name):
        watch.end(session, earlier, "It was validated anew.", by=by)
    unnamed = [each.model_copy(update={"disagreements": []}) for each in report.against_readers]
    validation = Validation(
        scanner=name,
        by=by,
        report_id=report.id,
        report=report.model_copy(update={"against_readers": unnamed}).model_dump_json(),
        model_version=report.model_version,
        limits=report.limits,
        **dict(report.setup),
    )
    session.add(validation)
    starts = [session.scalar(select(Scanner.baseline_from).filter_by(name=name))]
    starts += [change.at for change in report.changes]
    scanners.change(session, name, baseline_from=max(filter(None, starts), default=None))
    audit.record(session, by, "validated", detail=f"{name}: report {report.id}, model {report.model_version}")
    return validation


def stored_report(session: Session, scanner: str, validation_id: int) -> Report | None:
    """Load the report on which a validation was given."""
    stored = session.scalar(select(Validation.report).filter_by(scanner=scanner, id=validation_id))
    return Report.model_validate_json(stored) if stored else None
