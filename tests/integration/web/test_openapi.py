"""schemathesis against our own OpenAPI document, on a service that this test started."""

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.harness.web import add_study, attempt

EXAMPLES = 8  # for each operation, valid and invalid


def test_no_request_causes_a_server_error(api):
    study = add_study(api.store, verdict := attempt("rescan", 8))
    known = {"study_instance_uid": study.study_instance_uid, "assessment_id": verdict.id}
    headers = {"Authorization": f"Bearer {api.token('administrator')}"}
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
