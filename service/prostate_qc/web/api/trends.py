"""REST: trends per scanner, as JSON or as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from prostate_qc.errors import ProstateQCError
from prostate_qc.site.trends import Period, ScannerTrends, Scope, Trend, attempts, trends
from prostate_qc.store import scanners
from prostate_qc.store.columns import now
from prostate_qc.store.tokens import Access
from prostate_qc.web.access import Technologist
from prostate_qc.web.context import Db
from prostate_qc.web.fields import Text
from prostate_qc.web.read_audit import Views

DEFAULT_SPAN = timedelta(days=90)
FORMULA_STARTS = tuple("=+-@＝＋－＠")
CSV: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {"text/csv": {}}}}}
VERDICT_COLUMNS = {
    "scanner": "scanner",
    "received_at": "last_received_at",
    "study_instance_uid": "study_uid",
    "accession_number": "accession_number",
    "assessment_id": "id",
    "purpose": "purpose",
    "recommendation": "recommendation",
    "local_p95_mm": "local_p95_mm",
    "action": "action",
    "reason": "reason",
}

router = APIRouter(prefix="/api/v1", tags=["trends"])


def _scope(
    caller: Technologist,
    db: Db,
    scanner: Text | None = None,
    since: Annotated[date | None, Query(description="By default 90 days before `until`")] = None,
    until: Annotated[date | None, Query(description="By default today, in UTC")] = None,
) -> Scope:
    until = until or now().date()
    since = since or max(until, date.min + DEFAULT_SPAN) - DEFAULT_SPAN
    if since > until:
        raise ProstateQCError("The first day lies after the last.")
    return Scope(since, until, scanner, () if caller.role is Access.ADMINISTRATOR else scanners.in_shadow(db))


Scoped = Annotated[Scope, Depends(_scope)]


@router.get("/trends")
def read_trends(db: Db, scope: Scoped, period: Period = Period.WEEK) -> list[ScannerTrends]:
    """Rescan rate, distortion, repeats and overrides. Only administrators get scanners in shadow mode."""
    return trends(db, scope, period)


@router.get("/trends.csv", **CSV)
def export_trends(db: Db, scope: Scoped, period: Period = Period.WEEK) -> Response:
    """The same, one row for each scanner and period."""
    rows = (dict(trend).values() for scanner in trends(db, scope, period) for trend in scanner.periods)
    return _spreadsheet("trends.csv", list(Trend.model_fields), rows)


@router.get("/verdicts.csv", **CSV)
def export_verdicts(caller: Technologist, db: Db, views: Views, scope: Scoped) -> Response:
    """One row for each attempt's current verdict, to compare with the site's readers."""
    found = attempts(db, scope)
    views.note(caller.name, "exported", (attempt.study_uid for attempt in found))
    rows = ([getattr(attempt, name) for name in VERDICT_COLUMNS.values()] for attempt in found)
    return _spreadsheet("verdicts.csv", list(VERDICT_COLUMNS), rows)


def _spreadsheet(name: str, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> Response:
    """With a byte order mark, without which Excel misreads UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows(map(_inert, row) for row in rows)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text.getvalue().encode("utf-8-sig"), headers=headers, media_type="text/csv")


def _inert(cell: object) -> object:
    """An apostrophe keeps text from being a formula, also where a spreadsheet splits at semicolons."""
    if not isinstance(cell, str):
        return cell
    parts = " ".join(cell.split()).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(FORMULA_STARTS) else part for part in parts)
