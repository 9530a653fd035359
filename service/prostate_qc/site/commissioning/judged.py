"""A scanner's DWIs with their T2s, and the recommendation that staff would see under today's limits."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time

from sqlalchemy import Select, select
from sqlalchemy.orm import Session, contains_eager

from prostate_qc.assess.exam import gravity
from prostate_qc.assess.policy import ACCEPT, CANNOT_ASSESS, RESCAN, REVIEW
from prostate_qc.assess.prototypes import DISTORTION
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.checks.check import Reading
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence
from prostate_qc.measure.measurements import Measurements
from prostate_qc.results import CheckResult, CheckStatus, DwiVerdict, Limits, Recommendation, Role, Verdict
from prostate_qc.site.commissioning.history import scans_of
from prostate_qc.store.tables import Assessment, Scan, Study, T2Assessment


@dataclass(frozen=True)
class Scope:
    """What a report is about: one scanner's scans, made `since` a day, under one model and its limits."""

    scanner: str
    model_version: str
    limits: Limits
    since: date | None = None

    def scan_ids(self) -> Select[int]:
        """Make the query for its judged DWIs, the last received first."""
        query = scans_of(self.scanner, Role.DWI).where(Scan.recommendation.is_not(None))
        if self.since:
            query = query.where(Scan.scanned_at >= datetime.combine(self.since, time.min))
        return query.with_only_columns(Scan.id)

    def includes(self, scan: Scan) -> bool:
        """Tell whether a scan of the scanner was made late enough."""
        return self.since is None or bool(scan.scanned_at and scan.scanned_at.date() >= self.since)


@dataclass(frozen=True)
class Judged:
    """`recommendation` is the graver of the DWI's and its T2's, and `checks` holds those of both, by code."""

    assessment: Assessment
    verdict: DwiVerdict
    checks: dict[str, CheckResult]
    recommendation: Recommendation
    reason: str

    def is_of(self, model_version: str) -> bool:
        """Tell whether this model judged it. Images that were refused are so under any."""
        return self.verdict.model_version in (None, model_version)


def load(session: Session, scan_ids: Collection[int], limits: Limits) -> dict[int, Judged]:
    """Load the current verdicts of DWIs, by scan, the last received first."""
    query = select(Assessment).join(Assessment.scan).join(Assessment.study)
    query = query.options(contains_eager(Assessment.scan), contains_eager(Assessment.study).defer(Study.body))
    query = query.where(Assessment.scan_id.in_(scan_ids), Assessment.superseded_at.is_(None))
    rows = session.scalars(query.order_by(Scan.received_at.desc())).all()
    of_t2s = select(T2Assessment.study_id, T2Assessment.t2_fingerprint, T2Assessment.verdict)
    of_t2s = of_t2s.where(T2Assessment.study_id.in_({row.study_id for row in rows}))
    t2s = {(study, fingerprint): verdict for study, fingerprint, verdict in session.execute(of_t2s)}
    return {
        row.scan.id: _judged(row, row.verdict, t2s.get((row.study_id, row.t2_fingerprint)), limits)
        for row in rows
        if row.verdict and row.verdict.recommendation
    }


def under(verdict: Verdict, limits: Limits) -> tuple[Recommendation, str]:
    """Give the recommendation and first reason that a verdict's figures come to under other limits.

    Only checks whose bounds have moved are judged anew. Whatever else was a reason stays one.
    """
    first = verdict.reasons[0].text if verdict.reasons else ""
    if verdict.policy in (None, limits) or not verdict.checks or verdict.recommendation is CANNOT_ASSESS:
        return verdict.recommendation or CANNOT_ASSESS, first
    reasons = [note.text for note in verdict.reasons if verdict.recommendation is not ACCEPT]
    of_checks = {result.text for result in verdict.checks if result.value is not None}
    concerns = [(REVIEW, text) for text in reasons if text not in of_checks]
    for result in verdict.checks:
        if result.value is None or (check := catalogue().get(result.code)) is None:
            continue
        status, text, is_reason = result.status, result.text, result.text in reasons
        if (bounds := check.bounds_under(limits)) != check.bounds_under(verdict.policy or limits):
            if isinstance(check, WarpCheck) and isinstance(verdict, DwiVerdict):
                anew = check.judge(Reading(result.value), _evidence(verdict), limits)
                status, text, is_reason = anew.status, anew.text, anew.reason is not None
            else:
                status, text = check.status_of(result.value, bounds), f"{check.label}: {result.figure}."
                is_reason = True
        if is_reason and status is not CheckStatus.PASS:
            concerns.append(
                (RESCAN if status is CheckStatus.FAIL and check.mended_by_rescan else REVIEW, text)
            )
    return max(
        concerns, key=lambda each: gravity(each[0]), default=(ACCEPT, "Every check is within its limit.")
    )


def _evidence(verdict: DwiVerdict) -> WarpEvidence:
    measured = Measurements(images_used=verdict.images_used or "", displacement=verdict.displacement)
    return WarpEvidence(measured, verdict.rescan_probability, verdict.prototypes.get(DISTORTION))


def _judged(row: Assessment, verdict: DwiVerdict, t2: Verdict | None, limits: Limits) -> Judged:
    both = [verdict, t2] if t2 and t2.recommendation else [verdict]
    recommendation, reason = max((under(each, limits) for each in both), key=lambda each: gravity(each[0]))
    checks = {result.code: result for each in both for result in each.checks}
    return Judged(row, verdict, checks, recommendation, reason)
