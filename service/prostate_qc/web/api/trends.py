"""REST: trends per scanner, and the verdicts behind them, as JSON, as a workbook or as CSV."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from prostate_qc.assess.columns import Row, in_order, meanings
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.errors import ProstateQCError
from prostate_qc.site.trends import Period, ScannerTrends, Scope, Trend, trends, verdict_rows
from prostate_qc.store.access.tokens import Caller
from prostate_qc.store.blinding import Sight
from prostate_qc.web.access import Technologist
from prostate_qc.web.context import Db
from prostate_qc.web.downloads import CSV, WORKBOOK, download
from prostate_qc.web.fields import Text
from prostate_qc.web.read_audit import Views

DEFAULT_SPAN = timedelta(days=90)

router = APIRouter(prefix="/api/v1", tags=["trends"])


def _scope(
    caller: Technologist,
    db: Db,
    scanner: Text | None = None,
    since: Annotated[
        date | None, Query(description="The first day of scanning; by default 90 before `until`")
    ] = None,
    until: Annotated[
        date | None, Query(description="The last; by default today, in the site's time zone")
    ] = None,
) -> Scope:
    until = until or date.today()
    since = since or max(until, date.min + DEFAULT_SPAN) - DEFAULT_SPAN
    if since > until:
        raise ProstateQCError("The first day lies after the last.")
    return Scope(since, until, Sight.of_totals(db, caller), scanner)


Scoped = Annotated[Scope, Depends(_scope)]


@router.get("/trends")
def read_trends(db: Db, scope: Scoped, period: Period = Period.WEEK) -> list[ScannerTrends]:
    """Rescan rate, warp, faults, PI-QUAL, repeats and overrides. Shadow mode is for administrators only."""
    return trends(db, scope, period)


@router.get("/trends.xlsx", **WORKBOOK)
def export_trends_workbook(db: Db, scope: Scoped, period: Period = Period.WEEK) -> Response:
    """The same as a workbook, with one row for each scanner and period."""
    return _trends_table("trends.xlsx", trends(db, scope, period))


@router.get("/trends.csv", **CSV)
def export_trends(db: Db, scope: Scoped, period: Period = Period.WEEK) -> Response:
    """The same as CSV."""
    return _trends_table("trends.csv", trends(db, scope, period))


@router.get("/verdicts.xlsx", **WORKBOOK)
def export_verdicts_workbook(caller: Technologist, db: Db, views: Views, scope: Scoped) -> Response:
    """One row for each attempt's current verdict, with the columns of `prostate-qc assess`."""
    return _verdicts_table("verdicts.xlsx", verdict_rows(db, scope), caller, views)


@router.get("/verdicts.csv", **CSV)
def export_verdicts(caller: Technologist, db: Db, views: Views, scope: Scoped) -> Response:
    """The same as CSV."""
    return _verdicts_table("verdicts.csv", verdict_rows(db, scope), caller, views)


def _trends_table(name: str, found: list[ScannerTrends]) -> Response:
    figures = [field for field in Trend.model_fields if field != "faults"]
    rows = (
        [*(getattr(trend, field) for field in figures), *(trend.faults.get(code, 0) for code in catalogue())]
        for scanner in found
        for trend in scanner.periods
    )
    return download(name, [*figures, *(f"failed_{code}" for code in catalogue())], rows)


def _verdicts_table(name: str, rows: Iterator[Row], caller: Caller, views: Views) -> Response:
    def audited(row: Row) -> Row:
        views.note(caller.name, "exported", [str(row["study_instance_uid"])])
        return row

    return download(name, list(meanings()), in_order(map(audited, rows)), meanings=meanings())
