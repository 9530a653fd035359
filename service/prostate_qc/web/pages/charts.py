"""Where a scanner's trends fall on the two charts. Positions run from 0 to 1, rightwards and upwards."""

import math
from dataclasses import dataclass

from prostate_qc.results import Limits
from prostate_qc.site.trends import Period, Scope, Trend

DAYS = {Period.DAY: 1, Period.WEEK: 7, Period.MONTH: 30}


@dataclass(frozen=True)
class Chart:
    """`columns` pairs each period with its centre. `width` is that of one period."""

    columns: list[tuple[float, Trend]]
    width: float
    top_rate: float
    top_mm: float
    severe_mm: float


def chart_of(periods: list[Trend], scope: Scope, period: Period, limits: Limits) -> Chart:
    """Time is to scale, so a period without exams leaves a gap."""
    first = period.start(scope.since)
    span_days = (period.start(scope.until) - first).days + DAYS[period]
    largest_mm = max(limits.severe_mm + 1, *(trend.p90_warp_mm or 0 for trend in periods))
    return Chart(
        columns=[(((trend.start - first).days + DAYS[period] / 2) / span_days, trend) for trend in periods],
        width=DAYS[period] / span_days,
        top_rate=max(math.ceil(5 * max(trend.rescan_rate for trend in periods)), 1) / 5,
        top_mm=2 * math.ceil(largest_mm / 2),
        severe_mm=limits.severe_mm,
    )
