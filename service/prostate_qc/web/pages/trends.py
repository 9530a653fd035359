"""The page of each scanner's trends."""

from fastapi import APIRouter, Request, Response

from prostate_qc.site.trends import Period, trends
from prostate_qc.store import scanners
from prostate_qc.web.access import Technologist
from prostate_qc.web.api.trends import Scoped
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.pages.charts import chart_of
from prostate_qc.web.templating import render

router = APIRouter(include_in_schema=False)


@router.get("/trends")
def trends_page(
    request: Request, caller: Technologist, store: Ctx, db: Db, scope: Scoped, period: Period = Period.WEEK
) -> Response:
    limits = store.settings.limits
    found = [(each, chart_of(each.periods, scope, period, limits)) for each in trends(db, scope, period)]
    return render(
        request,
        caller,
        "trends.html",
        trends=found,
        scope=scope,
        period=period,
        scanners=scanners.profiles(db),
    )
