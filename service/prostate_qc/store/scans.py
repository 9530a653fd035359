"""Keeping a study's rows of scans and visits in step with its plan, and asking about a scanner's scans."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.assess.pi_qual import essentials
from prostate_qc.plan.attempts import Plan
from prostate_qc.plan.scans import Attempt, PlannedScan
from prostate_qc.results import Role, Verdict
from prostate_qc.store.tables import Figure, Scan, Study, Visit

RECENT_EXAMS = 20  # about a week of a busy scanner's prostates
FEWEST_FOR_A_HABIT = 3


def of_study(session: Session, study_id: int) -> list[Scan]:
    """List a study's scans, oldest first, less the retired."""
    own = select(Scan).filter_by(study_id=study_id, retired=False)
    return list(session.scalars(own.order_by(Scan.scanned_at, Scan.series_number, Scan.id)))


def follow_plan(
    session: Session, study: Study, plan: Plan, received_at: Mapping[str, datetime]
) -> dict[str, Scan]:
    """Give each planned scan its row, by `PlannedScan.key`. `received_at` is by series UID.

    A scan keeps its row while it keeps any series, whichever of them comes to name it.
    """
    unclaimed = {
        row.id: row for row in session.scalars(select(Scan).filter_by(study_id=study.id).order_by(Scan.id))
    }
    rows = {}
    for scan in plan.scans:
        role = Role.DWI if isinstance(scan, Attempt) else Role.T2
        own = [row for row in unclaimed.values() if row.series_uid in scan.series_uids and row.role is role]
        if own:
            row = unclaimed.pop(min(own, key=lambda row: row.retired).id)
        else:
            row = Scan(study_id=study.id, role=role, live=not study.pulled)
            row.received_at = received_at[scan.series_uid]
            session.add(row)
        _describe(row, scan)
        rows[scan.key] = row
    for row in unclaimed.values():
        row.retired = True
    _follow_visits(session, study, plan, received_at)
    session.flush()
    return rows


def note_verdict(scan: Scan, verdict: Verdict) -> None:
    """Make a verdict the scan's current one."""
    scan.recommendation = verdict.recommendation
    scan.figures = [Figure(code=each.code, status=each.status, value=each.value) for each in verdict.checks]


def usual_essentials(session: Session, scan: Scan) -> Collection[str]:
    """Find the PI-QUAL essentials that most of the live exams before this one met, on the same scanner."""
    alike = select(Scan.study_id, Scan.essentials_met).filter_by(
        scanner=scan.scanner, role=scan.role, purpose=scan.purpose, live=True, retired=False
    )
    before = alike.where(Scan.received_at < scan.received_at, Scan.study_id != scan.study_id)
    known = before.where(Scan.essentials_met.is_not(None))
    by_exam: dict[int, set[str]] = {}
    for study_id, met in session.execute(known.order_by(Scan.received_at.desc()).limit(RECENT_EXAMS)):
        by_exam.setdefault(study_id, set()).update(met or ())
    counts = Counter(code for met in by_exam.values() for code in met)
    is_habit = scan.live and len(by_exam) >= FEWEST_FOR_A_HABIT
    return [code for code, count in counts.items() if is_habit and 2 * count > len(by_exam)]


def _describe(row: Scan, scan: PlannedScan) -> None:
    facts = scan.facts
    row.series_uid, row.series_number, row.retired = scan.series_uid, scan.series_number, False
    row.purpose = scan.purpose if isinstance(scan, Attempt) else None
    row.scanner, row.scanned_at = facts.scanner, facts.acquired_at
    row.software_version, row.coil, row.protocol = facts.software_version, facts.coil, facts.scan_protocol
    row.essentials_met = [code for code, is_met in essentials(scan).items() if is_met]


def _follow_visits(session: Session, study: Study, plan: Plan, received_at: Mapping[str, datetime]) -> None:
    visits = {row.scanner: row for row in session.scalars(select(Visit).filter_by(study_id=study.id))}
    for scanner, scan in {scan.facts.scanner: scan for scan in plan.scans}.items():  # the latest of each
        if (visit := visits.get(scanner)) is None:
            session.add(visit := Visit(study_id=study.id, scanner=scanner))
        visit.scanned_at, visit.received_at, visit.has_scans = (
            scan.ended_at,
            received_at[scan.series_uid],
            True,
        )
    for scanner in visits.keys() - set(plan.scanners) if plan.scans else ():
        session.delete(visits[scanner])
    if plan.scans:
        study.scanner, study.scanners = plan.scanners[-1], plan.scanners
