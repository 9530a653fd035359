"""schemathesis against our own OpenAPI document, on a service that this test started."""

import re
from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from prostate_qc.web.app import create_app
from tests.harness.web import add_study, attempt, migrated_store, serving

EXAMPLES = 8  # for each operation, valid and invalid


@pytest.fixture
def own_api(postgres, tmp_path):
    """Generated requests change what they like. PostgreSQL is the stricter database about values."""
    with serving(migrated_store(tmp_path / "data", database_url=postgres.new_database())) as running:
        yield running
    running.store.engine.dispose()


def test_no_request_causes_a_server_error(own_api):
    api = own_api
    study = add_study(api.store, verdict := attempt("rescan", 8))
    known = {"study_instance_uid": study.study_instance_uid, "assessment_id": verdict.id}
    headers = {"Authorization": api.http.headers["Authorization"]}
    schema = schemathesis.openapi.from_dict(api.http.get("/openapi.json").json())
    operations = [found.ok() for found in schema.exclude(path="/readyz").get_all_operations()]
    assert len(operations) > 25

    for operation in operations:
        cases = operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(case=cases)
        def probe(case):
            checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
            if "wait" in (case.query or {}):
                case.query["wait"] = 0
            case.call_and_validate(base_url=api.url, headers=headers, checks=checks)
            if real := known.keys() & (case.path_parameters or {}).keys():
                case.path_parameters |= {name: known[name] for name in real}
                case.call_and_validate(base_url=api.url, headers=headers, checks=checks)

        probe()


def test_the_manual_names_every_route(store):
    manual = re.sub("{.*?}", "{}", (Path(__file__).parents[3] / "docs" / "api.md").read_text())
    paths = {
        re.sub("{.*?}", "{}", path.removeprefix("/api/v1")) for path in create_app(store).openapi()["paths"]
    }
    assert [path for path in paths if not re.search(f"[ `]{re.escape(path)}[`?]", manual)] == []


def test_awkward_values_get_an_answer_and_no_server_error(api):
    study = f"/api/v1/studies/{add_study(api.store, attempt('accept', 1)).study_instance_uid}"
    for path, status in [
        (f"{study}?wait=nan", 422),
        (f"{study}?wait=-1", 422),
        (f"{study}?after={10**40}", 200),
        ("/api/v1/studies/%00", 422),
        ("/api/v1/studies/%ff%ed%a0%80", 404),
        (f"/api/v1/studies?offset={10**40}", 422),
        ("/trends?since=0001-01-01&until=9999-12-31&period=month", 200),
        ("/api/v1/trends?until=0001-01-02", 200),
        ("/api/v1/trends?since=2026-02-02&until=2026-02-01", 422),
        ("/docs", 200),
    ]:
        assert api.http.get(path).status_code == status, path
    for name in (rb"\ud800", rb"a\u0000"):
        body = b'{"name": "%s", "role": "reader"}' % name
        answer = api.http.post("/api/v1/tokens", content=body, headers={"Content-Type": "application/json"})
        assert answer.status_code == 422
    assert api.http.get(study, headers={b"Authorization": b"Bearer \xff"}).status_code == 401
