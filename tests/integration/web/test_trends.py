import csv
import io
import re
from datetime import UTC, datetime
from html import unescape

import pytest
from python_calamine import CalamineWorkbook

from prostate_qc.assess.columns import meanings
from prostate_qc.results import CheckResult, PiQual, T2Document
from tests.harness.web import add_study, attempt, unique

MARCH = {"since": "2011-03-01", "until": "2011-03-31"}
FIRST_RELEASE_COLUMNS = [
    *("scanner", "received_at", "study_instance_uid", "accession_number", "assessment_id"),
    *("purpose", "recommendation", "local_p95_mm", "action", "reason"),
]


def on(day):
    return datetime(2011, 3, day, 23, 30)


def failing(code):
    return [CheckResult(code=code, status="fail", value=9, text="")]


def scored(score):
    return PiQual(t2=None, dwi=None, score=score, items=[])


@pytest.fixture(scope="module")
def march(api):
    """A scanner's exams of 2011, which all arrive today, and the query for them."""
    scanner = unique("MR")
    helped = attempt("rescan", 8, checks=failing("warp"), dwi_series_uid="1.4")
    in_vain = attempt("rescan", 9, checks=failing("warp"), dwi_series_uid="1.4")
    ruined = T2Document(
        id=unique(""),
        series_uid="1.2",
        state="assessed",
        recommendation="rescan",
        checks=failing("t2_cuts_gland"),
    )
    for day, attempts, fields in [
        (7, [helped, attempt("accept", 2)], {"pi_qual": scored(3), "accession_number": "12E3"}),
        (8, [attempt("rescan", 9.2, checks=failing("warp")), in_vain], {"pi_qual": scored(1)}),
        (
            13,
            [attempt("review", 4), attempt("accept", 1, purpose="high_b")],
            {},
        ),  # another purpose is no repeat
        (30, [], {"t2_checks": [ruined], "recommendation": "rescan"}),
        (31, [attempt("cannot_assess")], {}),
    ]:
        add_study(api.store, *attempts, scanner=scanner, acquired_at=on(day), **fields)
    add_study(api.store, attempt("rescan", 8), scanner=scanner, acquired_at=datetime(2011, 4, 1))
    add_study(api.store, scanner=scanner, state="ignored", acquired_at=on(4))
    api.http.put(f"/api/v1/assessments/{helped.id}/action", json={"action": "rescanned"})
    api.http.put(f"/api/v1/assessments/{in_vain.id}/action", json={"action": "went_on", "reason": "no_time"})
    return MARCH | {"scanner": scanner}


def test_trends_count_exams_on_the_day_of_their_scan(api, march):
    assert api.http.get("/api/v1/trends", params={"scanner": march["scanner"]}).json() == []
    (trends,) = api.http.get("/api/v1/trends", params=march).json()
    assert trends["overall"] == {
        "scanner": march["scanner"],
        "start": "2011-03-01",
        "exams": 5,
        "exams_with_rescan": 3,
        "rescan_rate": 0.6,
        "median_warp_mm": 8,
        "p90_warp_mm": 8.96,
        "repeats": 2,
        "repeats_helped": 1,
        "actions": 2,
        "overrides": 1,
        "pi_qual_1": 1,
        "pi_qual_2": 0,
        "pi_qual_3": 1,
        "faults": {"warp": 2, "t2_cuts_gland": 1},
    }
    weeks = [(week["start"], week["exams"], week["median_warp_mm"]) for week in trends["periods"]]
    assert weeks == [("2011-03-07", 3, 8), ("2011-03-28", 2, None)]


def test_each_bar_leads_to_its_exams(api, march):
    assert (
        "from 2011-03-07 to 2011-04-01" in api.http.get("/trends", params={"scanner": march["scanner"]}).text
    )
    page = api.http.get("/trends", params=march).text
    assert "3 of 5 exams" in page
    links = [unescape(link) for link in re.findall(r'href="(/studies\?[^"]*)"', page)]
    for ending, counts in [("any_scan=rescan", [2, 1]), ("fault_status=fail", [2, 1]), ("pi_qual=1", [1])]:
        assert [
            len(api.http.get(f"/api/v1{link}").json()) for link in links if link.endswith(ending)
        ] == counts


def test_the_exports_have_the_columns_of_assess_and_keep_those_of_the_first_release(api, march):
    content = api.http.get("/api/v1/verdicts.csv", params=march).content
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    assert list(rows[0]) == list(meanings()) and list(rows[0])[:10] == FIRST_RELEASE_COLUMNS
    assert [(row["recommendation"], row["action"], row["reason"]) for row in rows[:4]] == [
        ("rescan", "rescanned", ""),
        ("accept", "", ""),
        ("rescan", "", ""),
        ("rescan", "went_on", "no_time"),
    ]
    assert len(rows) == 8 and (rows[6]["dwi_series_uid"], rows[6]["faults"]) == ("", "t2_cuts_gland")

    def first_row(name):
        book = CalamineWorkbook.from_filelike(
            io.BytesIO(api.http.get(f"/api/v1/{name}", params=march).content)
        )
        return dict(zip(*book.get_sheet_by_index(0).to_python()[:2], strict=True))

    verdict, trend = first_row("verdicts.xlsx"), first_row("trends.xlsx")
    assert (verdict["accession_number"], verdict["scanned_at"], verdict["warp"]) == ("12E3", on(7), 9)
    assert (trend["start"], trend["failed_warp"]) == (on(7).date(), 2)


def test_a_study_counts_for_each_of_its_scanners_and_is_hidden_if_one_is_in_shadow_mode(api):
    first, second = unique("MR"), unique("MR")
    attempts = attempt("rescan", 8, scanner=first), attempt("accept", 2, scanner=second)
    add_study(
        api.store,
        *attempts,
        scanner=second,
        acquired_at=None,
        received_at=datetime(2011, 3, 9, 12, tzinfo=UTC),
    )

    def rates(http):
        found = [
            http.get("/api/v1/trends", params=MARCH | {"scanner": name}).json() for name in (first, second)
        ]
        return [each["overall"]["rescan_rate"] for trends in found for each in trends]

    reader = api.client(api.token("reader"))
    assert rates(reader) == [1, 0]
    api.http.patch(f"/api/v1/scanners/{first}", json={"shadow": True}).raise_for_status()
    assert (rates(reader), rates(api.http)) == ([], [1, 0])
    assert "2011-03-09" not in reader.get("/trends", params={"scanner": second}).text


def test_a_senders_text_never_becomes_a_formula(api):
    scanner = unique("=1+1")
    add_study(api.store, attempt("rescan", 8), scanner=scanner, acquired_at=on(5))
    for name, column in [("trends", "median_warp_mm"), ("verdicts", "local_p95_mm")]:
        content = api.http.get(f"/api/v1/{name}.csv", params=MARCH | {"scanner": scanner}).content
        (row,) = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
        assert (row["scanner"], row[column]) == (f"'{scanner}", "8.0")
