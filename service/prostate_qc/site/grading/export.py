"""Grades as a table, which the import and `evaluate autoiq` both read."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.results import DwiVerdict
from prostate_qc.site.grading import labels
from prostate_qc.site.grading.consensus import graded
from prostate_qc.site.grading.labels import Label
from prostate_qc.site.tasks import Task
from prostate_qc.spreadsheets.writing import Cell
from prostate_qc.store.access.tokens import Caller
from prostate_qc.store.blinding import Sight
from prostate_qc.store.tables import Assessment

COLUMNS = (
    *("study_instance_uid", "accession_number", "patient_id", "scanner", "scanned_at"),
    *("dwi_series_uid", "series_number", "task", "pi_qual_version", "reader", "label", "graded_at"),
    *("consensus", "recommendation", "local_p95_mm", "segmentation_factor", "registration_factor_mm"),
)


def rows(
    session: Session, caller: Caller, versions: list[Task] | None, scanner: str | None
) -> list[list[Cell]]:
    """List the grades that the caller may know, of one task or of all, with each scan's current verdict."""
    sight, reader = Sight.of_totals(session, caller), labels.only_of(caller)
    current = select(Assessment.scan_id, Assessment.verdict).where(
        Assessment.scan_id.in_(select(Label.scan_id)),
        Assessment.superseded_at.is_(None),
        sight.seen_by(Assessment.study_id),
    )
    verdicts, table = dict(session.execute(current).all()), []
    for task in versions or labels.tasks(session):
        consensus = {scan.scan_id: scan.label for scan in graded(session, task, scanner)}
        for label in session.scalars(labels.newest([task], scanner, reader)):
            table.append(
                _row(label, consensus.get(label.scan_id), verdicts.get(label.scan_id) or DwiVerdict())
            )
    return table


def _row(label: Label, consensus: str | None, verdict: DwiVerdict) -> list[Cell]:
    scan, study = label.scan, label.scan.study
    return [
        *(study.study_uid, study.accession_number, study.patient_id, scan.scanner),
        scan.scanned_at and scan.scanned_at.replace(tzinfo=None),
        *(scan.series_uid, scan.series_number, label.task, label.pi_qual_version, label.reader),
        *(label.score or label.label, label.at, consensus, verdict.recommendation),
        *(verdict.displacement.local_p95_mm, verdict.segmentation_factor, verdict.registration_factor_mm),
    ]
