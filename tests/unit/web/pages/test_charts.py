from datetime import date, timedelta
from urllib.parse import parse_qs

from hypothesis import example, given
from hypothesis import strategies as st

from prostate_qc.results import Limits
from prostate_qc.site.trends import Period, ScannerTrends, Scope, Trend
from prostate_qc.store.blinding import Sight
from prostate_qc.web.pages.charts import chart_of, drawable


@given(st.lists(st.dates(), min_size=3, max_size=3), st.sampled_from(Period))
@example([date.min, date.min, date.max], Period.WEEK)
@example([date.min, date.max, date.max], Period.MONTH)
def test_a_bar_lies_on_the_chart_and_leads_to_just_its_days(days, period):
    since, day, until = sorted(days)
    counts = dict.fromkeys(Trend.model_fields, 1)
    trend = Trend(**counts | {"scanner": "MR 1&2", "start": period.start(day), "faults": {}})
    scope = Scope(since, until, Sight(frozenset()))
    (column,) = chart_of(ScannerTrends(overall=trend, periods=[trend]), scope, period, Limits()).columns
    query = parse_qs(column.exams.partition("?")[2])
    first, last = (date.fromisoformat(query[name][0]) for name in ("scanned_from", "scanned_to"))
    assert 0 <= column.x <= 100 and query["scanner"] == ["MR 1&2"]
    assert first == max(since, trend.start) and period.start(last) == trend.start
    assert last == until or period.start(last + timedelta(1)) > last


def test_a_long_span_is_drawn_by_a_longer_period():
    spans = [
        Scope(date(2020, 1, 1), date(2020, 1, 1) + timedelta(days), Sight(frozenset()))
        for days in (90, 365, 1500, 4000)
    ]
    assert [drawable(Period.DAY, scope) for scope in spans] == list(Period)
    assert drawable(Period.MONTH, spans[0]) is Period.MONTH
