"""How each scanner has fared over time. An exam counts on the day on which it was scanned."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from itertools import groupby
from typing import Any

import numpy as np
from pydantic import Field
from sqlalchemy import ColumnElement, Text, case, cast, func, select
from sqlalchemy.orm import Session

from prostate_qc.assess.columns import Row, row_of
from prostate_qc.results import AssessmentDocument, Recommendation, Value
from prostate_qc.store.actions import Action, StaffAction
from prostate_qc.store.blinding import Sight
from prostate_qc.store.outcomes import Outcome, judged_on
from prostate_qc.store.tables import Scan, Study

OVERRIDES = {(Recommendation.RESCAN, StaffAction.WENT_ON), (Recommendation.ACCEPT, StaffAction.RESCANNED)}
STUDIES_AT_ONCE = 200


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    YEAR = "year"

    def start(self, day: date) -> date:
        """Give the first day of the period that holds `day`. A week begins on Monday."""
        match self:
            case Period.WEEK:
                return day - timedelta(day.weekday())
            case Period.MONTH:
                return day.replace(day=1)
            case Period.YEAR:
                return day.replace(month=1, day=1)
        return day


@dataclass(frozen=True)
class Scope:
    """Which exams count. Both days are included."""

    since: date
    until: date
    sight: Sight
    scanner: str | None = None

    @property
    def on_any_day(self) -> list[ColumnElement[bool]]:
        """The conditions on `Outcome`, but for its day."""
        return [
            self.sight.seen_by(Outcome.study_id),
            *([Outcome.scanner == self.scanner] if self.scanner else []),
        ]

    @property
    def conditions(self) -> list[ColumnElement[bool]]:
        return [Outcome.day.between(self.since, self.until), *self.on_any_day]


class Trend(Value):
    scanner: str
    start: date = Field(description="The period's first day")
    exams: int = Field(description="Exams with at least one verdict")
    exams_with_rescan: int = Field(description="Those in which any T2 or DWI got `rescan`")
    rescan_rate: float
    median_warp_mm: float | None = Field(description="Of `local_p95_mm` at each exam's first attempt")
    p90_warp_mm: float | None
    repeats: int = Field(description="Scans made for the same purpose as one that was not accepted")
    repeats_helped: int = Field(description="Those that gained on the best scan before them")
    actions: int = Field(description="Verdicts for which it is recorded what staff did")
    overrides: int = Field(description="Staff went on despite `rescan`, or repeated despite `accept`")
    pi_qual_1: int = Field(
        description="Exams with that automatic score; an uncertain one is in none of the three"
    )
    pi_qual_2: int
    pi_qual_3: int
    faults: dict[str, int] = Field(
        description="By check code, commonest first: exams in which a scan failed it"
    )


class ScannerTrends(Value):
    overall: Trend
    periods: list[Trend] = Field(description="Oldest first; a period without exams is left out")


_COUNTS = {
    "exams": func.count(),
    "exams_with_rescan": func.count(case((Outcome.had_rescan, 1))),
    "repeats": func.sum(Outcome.repeats),
    "repeats_helped": func.sum(Outcome.repeats_helped),
    **{f"pi_qual_{score}": func.count(case((Outcome.pi_qual == score, 1))) for score in (1, 2, 3)},
}


def trends(session: Session, scope: Scope, period: Period) -> list[ScannerTrends]:
    """Give each scanner's figures, in all and for each period."""
    lists = (func.aggregate_strings(each, " ") for each in (cast(Outcome.warp_um, Text), Outcome.faults))
    by_day = select(Outcome.scanner, Outcome.day, *lists, *_COUNTS.values()).where(*scope.conditions)
    rows = session.execute(
        by_day.group_by(Outcome.scanner, Outcome.day).order_by(Outcome.scanner, Outcome.day)
    )
    done = _actions(session, scope, period)
    found = []
    for scanner, of_scanner in groupby(rows.all(), lambda row: row[0]):
        days, own = list(of_scanner), done[scanner]
        periods = [
            _trend(scanner, start, list(group), own[start])
            for start, group in groupby(days, lambda row: period.start(row[1]))
        ]
        overall = _trend(scanner, scope.since, days, sum(own.values(), Counter()))
        found.append(ScannerTrends(overall=overall, periods=periods))
    return found


def scanned_span(session: Session, scope: Scope) -> tuple[date, date] | None:
    """Find the first and the last day on which there is an exam, whatever the scope's own days."""
    ends = select(func.min(Outcome.day), func.max(Outcome.day)).where(*scope.on_any_day)
    first, last = session.execute(ends).one()
    return (first, last) if first else None


def verdict_rows(session: Session, scope: Scope) -> Iterator[Row]:
    """Give a row for each attempt's current verdict, and for each exam that has one but no attempt."""
    ordered = select(Outcome.study_id, Outcome.scanner).where(*scope.conditions)
    stays = session.execute(ordered.order_by(Outcome.day, Outcome.study_id)).all()
    for first in range(0, len(stays), STUDIES_AT_ONCE):
        some = stays[first : first + STUDIES_AT_ONCE]
        ids = [study_id for study_id, _ in some]
        studies = {row.id: row for row in session.scalars(select(Study).where(Study.id.in_(ids)))}
        done = {
            (each.study_id, each.scan.series_uid): {"action": each.action, "reason": each.reason}
            for each in session.scalars(select(Action).where(Action.study_id.in_(ids)))
            if not each.scan.retired
        }
        for study_id, scanner in some:
            if study_id not in studies:  # erased meanwhile
                continue
            study = scope.sight.document(studies[study_id])
            attempts: list[AssessmentDocument | None] = [*judged_on(scanner, study, study.assessments)]
            if study.recommendation and not study.assessments and scanner == study.scanner:
                attempts = [None]
            for attempt in attempts:
                row = row_of(study, attempt)
                yield row | done.get((study_id, str(row["dwi_series_uid"] or row["t2_series_uid"])), {})


def _actions(session: Session, scope: Scope, period: Period) -> dict[str, dict[date, Counter[str]]]:
    """Count the actions and the overrides, by scanner and period."""
    kind = Outcome.scanner, Outcome.day, Action.recommendation, Action.action
    query = (
        select(*kind, func.count())
        .select_from(Action)
        .join(Scan, Scan.id == Action.scan_id)
        .join(Outcome, (Outcome.study_id == Scan.study_id) & (Outcome.scanner == Scan.scanner))
        .where(~Scan.retired, *scope.conditions)
        .group_by(*kind)
    )
    counts: dict[str, dict[date, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for scanner, day, verdict, action, count in session.execute(query):
        own = counts[scanner][period.start(day)]
        own["actions"] += count
        own["overrides"] += count * ((verdict, action) in OVERRIDES)
    return counts


def _trend(scanner: str, start: date, days: Sequence[Sequence[Any]], done: Counter[str]) -> Trend:
    _, _, warps, faults, *counted = zip(*days, strict=True)
    counts = dict(zip(_COUNTS, map(sum, counted), strict=True))
    warps_um = np.sort(np.fromstring(" ".join(filter(None, warps)), np.int64, sep=" "))
    median, p90 = (_percentile_mm(warps_um, share) for share in (0.5, 0.9))
    return Trend(
        **counts,
        scanner=scanner,
        start=start,
        rescan_rate=round(counts["exams_with_rescan"] / counts["exams"], 4),
        median_warp_mm=median,
        p90_warp_mm=p90,
        actions=done["actions"],
        overrides=done["overrides"],
        faults=dict(Counter(" ".join(filter(None, faults)).split()).most_common()),
    )


def _percentile_mm(ascending_um: np.ndarray, share: float) -> float | None:
    """Interpolate as `np.percentile` does, which takes twenty times as long for each of many periods."""
    if not len(ascending_um):
        return None
    below, beyond = divmod(share * (len(ascending_um) - 1), 1)
    low, *above = ascending_um[int(below) : int(below) + 2].tolist()
    return round((low + beyond * (max([low, *above]) - low)) / 1000, 2)
