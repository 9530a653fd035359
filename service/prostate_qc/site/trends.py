"""How each scanner has fared over time. Periods are cut in UTC, by when an exam's last image arrived."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from itertools import groupby
from typing import Any

import numpy as np
from pydantic import Field
from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from prostate_qc.assess.comparison import best, fruitless_repeats
from prostate_qc.results import AssessmentDocument, AttemptState, Displacement, Purpose, Recommendation, Value
from prostate_qc.store.actions import Action, StaffAction
from prostate_qc.store.tables import Assessment, Study

OVERRIDES = {(Recommendation.RESCAN, StaffAction.WENT_ON), (Recommendation.ACCEPT, StaffAction.RESCANNED)}

Attempt = Row[*tuple[Any, ...]]


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"

    def start(self, day: date) -> date:
        past = {Period.DAY: 0, Period.WEEK: day.weekday(), Period.MONTH: day.day - 1}[self]
        return day - timedelta(past)


@dataclass(frozen=True)
class Scope:
    """Both days are included. The scanners in `blind_to` are left out."""

    since: date
    until: date
    scanner: str | None = None
    blind_to: Collection[str] = ()


class Trend(Value):
    scanner: str
    start: date = Field(description="The period's first day")
    exams: int = Field(description="Exams with at least one verdict")
    exams_with_rescan: int = Field(description="Those in which any attempt got `rescan`")
    rescan_rate: float
    median_warp_mm: float | None = Field(description="Of `local_p95_mm` at each exam's first attempt")
    p90_warp_mm: float | None
    repeats: int = Field(description="Attempts made for the same purpose as one that was not accepted")
    repeats_helped: int = Field(description="Those that gained on the best attempt before them")
    actions: int = Field(description="Verdicts for which staff recorded what they did")
    overrides: int = Field(description="Staff went on despite `rescan`, or repeated despite `accept`")


class ScannerTrends(Value):
    overall: Trend
    periods: list[Trend] = Field(description="Oldest first; a period without exams is left out")


def attempts(session: Session, scope: Scope) -> Sequence[Attempt]:
    """Each current verdict with what staff did about it, exam by exam and oldest first."""
    query = (
        select(
            Study.id.label("study_id"),
            Study.scanner,
            Study.last_received_at,
            Study.study_uid,
            Study.accession_number,
            Assessment.id,
            Assessment.purpose,
            Assessment.recommendation,
            Assessment.local_p95_mm,
            Action.action,
            Action.reason,
        )
        .join(Assessment, Assessment.study_id == Study.id)
        .outerjoin(Action, Action.scan_id == Assessment.scan_id)
        .where(Assessment.superseded_at.is_(None), Assessment.recommendation.is_not(None))
        .where(Study.last_received_at >= datetime.combine(scope.since, time.min, UTC))
        .where(Study.last_received_at <= datetime.combine(scope.until, time.max, UTC))
        .where(Study.scanner.not_in(scope.blind_to))
        .order_by(Study.last_received_at, Study.id, Assessment.position)
    )
    return session.execute(query.where(Study.scanner == scope.scanner) if scope.scanner else query).all()


def trends(session: Session, scope: Scope, period: Period) -> list[ScannerTrends]:
    by_scanner: dict[str, list[list[Attempt]]] = defaultdict(list)
    for _, rows in groupby(attempts(session, scope), lambda attempt: attempt.study_id):
        exam = list(rows)
        by_scanner[exam[0].scanner].append(exam)
    return [
        ScannerTrends(
            overall=_trend(scanner, scope.since, exams),
            periods=[
                _trend(scanner, start, list(group))
                for start, group in groupby(exams, lambda exam: period.start(exam[0].last_received_at.date()))
            ],
        )
        for scanner, exams in sorted(by_scanner.items())
    ]


def _trend(scanner: str, start: date, exams: list[list[Attempt]]) -> Trend:
    rescans = sum(any(attempt.recommendation is Recommendation.RESCAN for attempt in exam) for exam in exams)
    warps = [exam[0].local_p95_mm for exam in exams if exam[0].local_p95_mm is not None]
    median, p90 = np.percentile(warps, [50, 90]).round(2).tolist() if warps else (None, None)
    gains = [gained for exam in exams if len(exam) > 1 for gained in _gains(exam)]
    done = [(attempt.recommendation, attempt.action) for exam in exams for attempt in exam if attempt.action]
    return Trend(
        scanner=scanner,
        start=start,
        exams=len(exams),
        exams_with_rescan=rescans,
        rescan_rate=round(rescans / len(exams), 4),
        median_warp_mm=median,
        p90_warp_mm=p90,
        repeats=len(gains),
        repeats_helped=sum(gains),
        actions=len(done),
        overrides=sum(deed in OVERRIDES for deed in done),
    )


def _gains(exam: list[Attempt]) -> Iterator[bool]:
    """For each repeat, whether it helped, by the rule that the advice follows."""
    for purpose in Purpose:
        alike = [attempt for attempt in exam if attempt.purpose is purpose]
        tried = [_comparable(attempt) for attempt in alike] if len(alike) > 1 else []
        for index in range(1, len(tried)):
            if best(tried[:index]).recommendation is not Recommendation.ACCEPT:
                yield fruitless_repeats(tried[: index + 1]) == 0


def _comparable(attempt: Attempt) -> AssessmentDocument:
    """Only what a comparison reads, which spares parsing the stored document."""
    return AssessmentDocument(
        id=attempt.id,
        t2_series_uid=None,
        dwi_series_uid="",
        state=AttemptState.ASSESSED,
        recommendation=attempt.recommendation,
        displacement=Displacement(local_p95_mm=attempt.local_p95_mm),
    )
