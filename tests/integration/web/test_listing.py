"""Finding, filtering and ordering studies, on both databases."""

from datetime import datetime, timedelta

import pytest
from sqlalchemy import event

from prostate_qc.results import CheckResult, PiQual
from prostate_qc.store import listing
from prostate_qc.store.blinding import Sight
from prostate_qc.store.columns import now
from tests.harness.web import add_study, attempt, unique


def uids(response):
    return [study["study_instance_uid"] for study in response.raise_for_status().json()]


def names(client, scanner, **filters):
    found = client.get("/api/v1/studies", params={"scanner": scanner} | filters).raise_for_status().json()
    return "".join(study["patient_name"] for study in found)


def warped(mm):
    status, verdict = (
        ("fail", "rescan") if mm >= 5 else ("marginal", "review") if mm > 3 else ("pass", "accept")
    )
    return attempt(verdict, mm, checks=[CheckResult(code="warp", status=status, value=mm, text="")])


@pytest.fixture
def week(api):
    """A scanner with studies A to E, received in that order. B was mended by a repeat, and D has no DWI."""
    scanner = unique("MR")
    for name, day, warps in [("A", 5, [4]), ("B", 2, [9, 1]), ("C", 3, [7]), ("D", 4, []), ("E", 1, [2])]:
        scanned = datetime(2026, 3, day, 23, 59, 30)
        sheet = PiQual(t2=4, dwi=4, score=3, items=[]) if name == "E" else None
        facts = {"patient_name": name, "scanner": scanner, "acquired_at": scanned, "pi_qual": sheet}
        add_study(api.store, *map(warped, warps), **facts)
    return scanner


def test_the_list_is_newest_first_and_paged(api):
    scanner = unique("MR")
    ages = [2, 0, 4, 1, 3]
    studies = {age: add_study(api.store, scanner=scanner, received_at=now() - timedelta(age)) for age in ages}
    pages = [api.http.get("/api/v1/studies", params={"scanner": scanner, "limit": 2})]
    while "next" in pages[-1].links:
        pages.append(api.http.get(pages[-1].links["next"]["url"]))
    expected = [studies[age].study_instance_uid for age in range(5)]
    assert [uids(page) for page in pages] == [expected[:2], expected[2:4], expected[4:]]


def test_filters_match_exactly_and_combine(api):
    scanner = unique("MR")
    bad = add_study(api.store, attempt("rescan", 8), scanner=scanner, patient_id=unique("%' OR 1=1 --"))
    good = add_study(api.store, attempt("accept", 1), scanner=scanner)
    nothing = dict.fromkeys(["patient_id", "accession_number", "recommendation"], "")
    for filters, expected in [
        (nothing, [good, bad]),
        ({"patient_id": bad.patient_id}, [bad]),
        ({"patient_id": "%"}, []),
        ({"accession_number": good.accession_number}, [good]),
        ({"recommendation": "rescan"}, [bad]),
        ({"recommendation": "rescan", "patient_id": good.patient_id}, []),
    ]:
        answer = api.http.get("/api/v1/studies", params={"scanner": scanner} | filters)
        assert uids(answer) == [study.study_instance_uid for study in expected]


@pytest.mark.parametrize(
    "query",
    [
        "recommendation=fine",
        "limit=0",
        "limit=501",
        "scanner=%00",
        "sort=size",
        "fault=size",
        "scanned_to=3/4",
    ],
)
def test_a_wrong_filter_is_named(api, query):
    answer = api.http.get(f"/api/v1/studies?{query}")
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith(query.partition("=")[0])


def test_one_search_finds_part_of_a_name_id_or_accession_number(api):
    scanner = unique("MR")
    people = [
        "MÜLLER-STRAßE^JOSÉ",
        "O'Brien^Søren",
        "Yamada^Tarou=山田^太郎=やまだ^たろう",
        "ΠΑΠΑΔΆΚΗΣ^Νίκος",
    ]
    for number, name in enumerate(people):
        add_study(
            api.store,
            patient_name=name,
            scanner=scanner,
            patient_id=f"Px-77{number}",
            accession_number=f"Q_{number}",
        )
    for typed, number in [
        *[(typed, 0) for typed in ("  muller ", "jose MÜLL", "Müller-Strasse, Jose", "pX-770", "mu\u0308l")],
        *[(typed, 1) for typed in ("obrien", "o\u2019brien soren", " q_1")],
        *[(typed, 2) for typed in ("山田", "たろう", "yamada^tarou")],
        ("παπαδακης", 3),
    ]:
        assert names(api.http, scanner, search=typed) == people[number], typed
    for typed in ("%", "q%1", "p_-77", "muller soren", "^"):
        assert names(api.http, scanner, search=typed) == ""
    assert names(api.http, scanner, patient_id="px-770") == ""
    assert "Yamada, Tarou · 山田 太郎 · やまだ たろう" in api.http.get(f"/studies?scanner={scanner}").text


def test_studies_are_filtered_by_scan_date_and_fault_and_sorted_by_a_figure(api, week):
    for filters, expected in [
        ({"scanned_from": "2026-03-03", "scanned_to": "2026-03-04", "search": " "}, "DC"),
        ({"scanned_from": "", "scanned_to": "2026-03-01"}, "E"),
        ({"fault": "warp"}, "CBA"),
        ({"fault": "warp", "fault_status": "marginal"}, "A"),
        ({"any_scan": "rescan"}, "CB"),
        ({"pi_qual": 3}, "E"),
        ({"sort": "warp"}, "BCAED"),
        ({"sort": "warp", "reverse": True}, "BEACD"),
        ({"sort": "warp", "offset": 3, "limit": 1}, "E"),
        ({"sort": "scanned"}, "ACBED"),
    ]:
        assert names(api.http, week, **filters) == expected, filters


def test_many_matches_are_sorted_as_few_are(api, week, monkeypatch):
    monkeypatch.setattr(listing, "FEW", 0)
    assert [names(api.http, week, sort="warp", limit=1, offset=at) for at in range(5)] == list("BCAED")


def test_no_filter_or_order_betrays_a_hidden_verdict(api, week):
    api.http.patch(f"/api/v1/scanners/{week}", json={"shadow": True}).raise_for_status()
    reader = api.client(api.token("reader"))
    assert names(reader, week, sort="warp") == names(reader, week, sort="warp", reverse=True) == "EDCBA"
    for filters in ({"fault": "warp"}, {"fault_status": "pass"}, {"any_scan": "rescan"}, {"pi_qual": 3}):
        assert names(reader, week, **filters) == ""


def test_the_next_study_is_the_next_of_the_list_that_it_was_opened_from(api, week):
    query = f"?scanner={week}&sort=warp"
    with api.store.read() as session:
        rows = listing.studies(session, listing.StudyFilter(scanner=week), Sight(frozenset()), limit=5)
    pages = {row.patient_name: f"/studies/{row.key}" for row in rows}
    for start, way, goal in [
        ("B", "next", pages["C"]),
        ("E", "previous", pages["A"]),
        ("D", "next", "/studies"),
    ]:
        assert api.http.get(f"{pages[start]}/step/{way}{query}").headers["Location"] == goal + query


@pytest.mark.parametrize(
    "wanted",
    [
        {"scanner": "MR1"},
        {"scanner": "MR1", "patient_id": "1"},
        {"recommendation": "accept", "accession_number": "1"},
        {"scanner": "MR1", "recommendation": "accept"},
        {"search": "a", "fault": "warp", "scanned_to": datetime(2026, 1, 1)},
        {"sort": "warp"},
    ],
)
def test_no_filter_makes_sqlite_read_the_rows_of_other_studies(store, wanted):
    steps = []

    def explain(connection, cursor, statement, parameters, *_):
        steps.extend(row[3] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters))

    event.listen(store.engine, "before_cursor_execute", explain)
    with store.read() as session:
        listing.ordered_ids(session, listing.StudyFilter(**wanted), Sight(frozenset()), 50)
    of_studies = [step for step in steps if " studies" in step]
    assert of_studies
    assert all(step.startswith("SEARCH") or "COVERING INDEX" in step for step in of_studies), steps
    for name in {"patient_id", "accession_number"} & wanted.keys():
        assert f"{name}=?" in of_studies[0]
