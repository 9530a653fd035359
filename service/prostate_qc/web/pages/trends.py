"""The page of each scanner's trends."""

from fastapi import APIRouter, Request, Response

from prostate_qc.assess.columns import check_titles
from prostate_qc.site.trends import Period, scanned_span, trends
from prostate_qc.store import scanners
from prostate_qc.web.access import Technologist
from prostate_qc.web.api.trends import Scoped
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.pages.charts import chart_of, drawable
from prostate_qc.web.templating import render

router = APIRouter(include_in_schema=False)


@router.get("/trends")
def trends_page(
    request: Request, caller: Technologist, store: Ctx, db: Db, scope: Scoped, period: Period = Period.WEEK
) -> Response:
    """Show charts and a table for each scanner."""
    period, limits = drawable(period, scope), store.settings.limits
    return render(
        request,
        caller,
        "trends.html",
        trends=[(each.overall, chart_of(each, scope, period, limits)) for each in trends(db, scope, period)],
        scope=scope,
        period=period,
        span=scanned_span(db, scope),
        scanners=scanners.profiles(db),
        check_labels=check_titles(),
    )
