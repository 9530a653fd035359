"""Where a scanner's trends fall on their charts, and which exams lie behind each mark."""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple
from urllib.parse import urlencode

from prostate_qc.results import Limits
from prostate_qc.site.trends import Period, ScannerTrends, Scope, Trend

DAYS = {Period.DAY: 1, Period.WEEK: 7, Period.MONTH: 30.44, Period.YEAR: 365.25}
MONTHS = {Period.MONTH: 1, Period.YEAR: 12}
MOST_PERIODS = 100  # a chart has no room for more bars
MOST_DATES = 6  # under a chart; a phone shows every other one


class Column(NamedTuple):
    """One period. `x` is its left edge, in per cent of the width, and `exams` the address of their list."""

    x: float
    label: str
    exams: str
    trend: Trend


@dataclass(frozen=True)
class Chart:
    """`width` is that of one period, and `dates` holds the middle and the label of some, all in per cent."""

    columns: list[Column]
    width: float
    dates: list[tuple[float, str]]
    exams: str
    top_rate: float
    top_mm: float
    severe_mm: float


def drawable(period: Period, scope: Scope) -> Period:
    """Choose the period that was asked for, or the next longer one of which not too many are in the scope."""
    span_days = (scope.until - scope.since).days
    fitting = (
        each for each, days in DAYS.items() if days >= DAYS[period] and span_days <= MOST_PERIODS * days
    )
    return next(fitting, Period.YEAR)


def chart_of(found: ScannerTrends, scope: Scope, period: Period, limits: Limits) -> Chart:
    """Lay out a scanner's periods. Time is to scale, so a period without exams leaves a gap."""
    scanner, first = found.overall.scanner, _number(scope.since, period)
    count = _number(scope.until, period) - first + 1

    def column(trend: Trend) -> Column:
        number = _number(trend.start, period)
        last_day = scope.until if number == first + count - 1 else _start(number + 1, period) - timedelta(1)
        exams = _address(scanner, max(trend.start, scope.since), last_day)
        return Column(round(100 * (number - first) / count, 2), _label(trend.start, period), exams, trend)

    dated = range(0, count, math.ceil(count / MOST_DATES))
    largest_mm = max(limits.severe_mm + 1, *(trend.p90_warp_mm or 0 for trend in found.periods))
    return Chart(
        columns=list(map(column, found.periods)),
        width=round(100 / count, 3),
        dates=[
            (round(100 * (step + 0.5) / count, 2), _label(_start(first + step, period), period))
            for step in dated
        ],
        exams=_address(scanner, scope.since, scope.until),
        top_rate=max(math.ceil(5 * max(trend.rescan_rate for trend in found.periods)), 1) / 5,
        top_mm=2 * math.ceil(largest_mm / 2),
        severe_mm=limits.severe_mm,
    )


def _number(day: date, period: Period) -> int:
    """Count the periods before the one that holds `day`, from the year 1, which began on a Monday."""
    if period in MONTHS:
        return (12 * (day.year - 1) + day.month - 1) // MONTHS[period]
    return (day.toordinal() - 1) // int(DAYS[period])


def _start(number: int, period: Period) -> date:
    """Undo `_number`."""
    if period in MONTHS:
        years, months = divmod(number * MONTHS[period], 12)
        return date(years + 1, months + 1, 1)
    return date.fromordinal(number * int(DAYS[period]) + 1)


def _label(start: date, period: Period) -> str:
    return start.isoformat()[: {Period.YEAR: 4, Period.MONTH: 7}.get(period)]


def _address(scanner: str, since: date, until: date) -> str:
    return f"/studies?{urlencode({'scanner': scanner})}&scanned_from={since}&scanned_to={until}"
