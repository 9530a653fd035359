import csv
import io
from datetime import UTC, datetime

import pytest

from tests.harness.web import add_study, attempt, unique

MARCH = {"since": "2026-03-01", "until": "2026-03-31"}


def on(day):
    return datetime(2026, 3, day, 23, 30, tzinfo=UTC)


def test_trends_count_rescans_repeats_and_overrides(api):
    scanner = unique("MR")
    helped, in_vain = attempt("rescan", 8), attempt("rescan", 9)
    for day, attempts in [
        (2, [helped, attempt("accept", 2)]),
        (3, [attempt("rescan", 9.2), in_vain]),
        (8, [attempt("review", 4), attempt("accept", 1, purpose="high_b")]),  # another purpose is no repeat
        (31, [attempt("cannot_assess")]),
    ]:
        add_study(api.store, *attempts, scanner=scanner, received_at=on(day))
    add_study(api.store, attempt("rescan", 8), scanner=scanner, received_at=datetime(2026, 4, 1, tzinfo=UTC))
    add_study(api.store, scanner=scanner, state="ignored", received_at=on(4))
    api.http.put(f"/api/v1/assessments/{helped.id}/action", json={"action": "rescanned"})
    api.http.put(f"/api/v1/assessments/{in_vain.id}/action", json={"action": "went_on", "reason": "no_time"})

    (trends,) = api.http.get("/api/v1/trends", params=MARCH | {"scanner": scanner}).json()
    assert trends["overall"] == {
        "scanner": scanner,
        "start": "2026-03-01",
        "exams": 4,
        "exams_with_rescan": 2,
        "rescan_rate": 0.5,
        "median_warp_mm": 8,
        "p90_warp_mm": 8.96,
        "repeats": 2,
        "repeats_helped": 1,
        "actions": 2,
        "overrides": 1,
    }
    weeks = [(week["start"], week["exams"], week["median_warp_mm"]) for week in trends["periods"]]
    assert weeks == [("2026-03-02", 3, 8), ("2026-03-30", 1, None)]
    assert "2 of 4 exams" in api.http.get("/trends", params=MARCH | {"scanner": scanner}).text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1+1", "MR;=1+1", "MR\n=1+1", 'MR;"=1'])
def test_a_senders_text_never_becomes_a_formula(api, text):
    scanner = unique(text)
    add_study(api.store, attempt("rescan", 8), scanner=scanner, accession_number=text, received_at=on(5))
    for name, column in [("trends", "median_warp_mm"), ("verdicts", "local_p95_mm")]:
        content = api.http.get(f"/api/v1/{name}.csv", params=MARCH | {"scanner": scanner}).content
        lines = content.decode("utf-8-sig")
        (row,) = csv.DictReader(io.StringIO(lines))
        assert row[column] == "8.0"
        for separator in ",;\t":
            cells = [cell for row in csv.reader(io.StringIO(lines), delimiter=separator) for cell in row]
            assert not any(cell.strip().startswith(("=", "+", "-", "@")) for cell in cells)
