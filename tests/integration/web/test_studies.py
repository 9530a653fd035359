from concurrent.futures import ThreadPoolExecutor

import pytest

from prostate_qc.results import CheckResult, StudyDocument
from prostate_qc.store.columns import now
from prostate_qc.store.tables import Assessment
from tests.harness.system import eventually
from tests.harness.web import add_study, attempt, change_study, serving, t2_check, unique


def address(study):
    return f"/api/v1/studies/{study.study_instance_uid}"


def uids(response):
    return [study["study_instance_uid"] for study in response.raise_for_status().json()]


def test_a_study_is_served_as_it_was_stored(api):
    study = add_study(api.store, attempt("rescan", 7.2), patient_name='PHANTOM^"ÄÖ"<b>')
    assert StudyDocument.model_validate_json(api.http.get(address(study)).content) == study


def test_an_unknown_study_is_404_also_with_wait(api):
    assert api.http.get("/api/v1/studies/1.2.3", params={"wait": 3600}).status_code == 404


def test_a_uid_that_two_patients_share_needs_the_patient_id(api):
    first = add_study(api.store, attempt("accept", 1))
    second = add_study(api.store, attempt("rescan", 8), study_instance_uid=first.study_instance_uid)
    assert api.http.get(address(first)).status_code == 409
    for study in (first, second):
        answer = api.http.get(address(first), params={"patient_id": study.patient_id}).json()
        assert answer["recommendation"] == study.recommendation
    assert api.http.get(address(first), params={"patient_id": "other"}).status_code == 404


@pytest.mark.parametrize("state", ["assessed", "failed", "ignored"])
def test_wait_holds_until_the_study_has_ended(api, state):
    study = add_study(api.store, state="receiving")
    with ThreadPoolExecutor() as pool:
        held = pool.submit(api.http.get, address(study), params={"wait": 3600})
        change_study(api.store, study, state="waiting_for_t2")
        with pytest.raises(TimeoutError):
            held.result(0.15)
        change_study(api.store, study, state=state)
        assert held.result().json()["state"] == state


def test_after_holds_until_a_later_revision(api):
    study = add_study(api.store, attempt("rescan", 8))
    assert api.http.get(address(study), params={"wait": 3600, "after": 0}).json()["revision"] == 1
    with ThreadPoolExecutor() as pool:
        held = pool.submit(api.http.get, address(study), params={"wait": 3600, "after": 1})
        with pytest.raises(TimeoutError):
            held.result(0.15)
        change_study(api.store, study)
        assert held.result().json()["revision"] == 2


def test_an_attempt_in_progress_holds_the_request_until_its_time_is_up(api):
    study = add_study(api.store, attempt("rescan", 8), attempt(None, state="processing"))
    answer = api.http.get(address(study), params={"wait": 0.3})
    assert answer.elapsed.total_seconds() > 0.29
    assert answer.json()["assessments"][1]["state"] == "processing"


def test_until_t2_ends_with_the_t2s_verdict_and_plain_wait_does_not(api):
    judged = add_study(api.store, state="waiting_for_dwi", t2_checks=[t2_check("rescan")])
    answer = api.http.get(address(judged), params={"wait": 3600, "until": "t2"})
    assert answer.json()["t2_checks"][0]["recommendation"] == "rescan"
    repeating = [t2_check("rescan"), t2_check(None, state="processing")]
    unjudged = add_study(api.store, state="waiting_for_dwi", t2_checks=repeating)
    for study, options in [(judged, {}), (unjudged, {"until": "t2"})]:
        assert api.http.get(address(study), params={"wait": 0.2} | options).elapsed.total_seconds() > 0.19


def test_a_service_that_stops_answers_its_held_requests(store):
    study = add_study(store, state="waiting_for_dwi")
    with ThreadPoolExecutor() as pool, serving(store) as api:
        held = pool.submit(api.http.get, address(study), params={"wait": 3600})
        eventually(lambda: api.app.state.changes._watches)
    assert held.result().json()["state"] == "waiting_for_dwi"


def test_history_keeps_a_superseded_result(api):
    old, new = attempt("review", 4), attempt("accept", 1)
    study = add_study(api.store, old, new)
    with api.store.write() as session:
        session.get(Assessment, old.id).superseded_at = now()
    history = api.http.get(f"{address(study)}/history").json()
    assert {past["assessment"]["id"]: past["superseded_at"] is None for past in history} == {
        old.id: False,
        new.id: True,
    }


@pytest.mark.parametrize(
    ("request_", "state"),
    [("retry", "failed"), ("assess-anyway", "ignored"), ("confirm-patient", "waiting_for_confirmation")],
)
def test_a_study_is_reopened_only_from_the_fitting_state(api, request_, state):
    fitting, other = add_study(api.store, state=state), add_study(api.store, attempt("accept", 1))
    assert api.http.post(f"{address(fitting)}/{request_}").status_code == 202
    assert api.http.get(address(fitting)).json()["state"] == "processing"
    assert api.http.post(f"{address(other)}/{request_}").status_code == 422


def test_an_accept_of_release_0_1_0_says_that_only_distortion_was_judged(api):
    old, new = attempt("accept", 1.5, images_used="b=50"), attempt("accept", 1, judged="readability")
    for verdict, words in [(old, "Distortion acceptable"), (new, "Images acceptable")]:
        add_study(api.store, verdict, scanner=(scanner := unique("MR")))
        for page in (f"/assessments/{verdict.id}", f"/board?scanner={scanner}"):
            text = api.http.get(page, follow_redirects=True).text
            assert words in text
            assert ("Only distortion was judged" in text) == (verdict is old)


def test_a_check_that_no_page_knows_is_shown_all_the_same(api):
    found = CheckResult(
        code="novel", label="Novelty", status="fail", value=12.3, unit="ml", text="It is new."
    )
    add_study(api.store, verdict := attempt("rescan", 1, checks=[found]), scanner=(scanner := unique("MR")))
    for page in (f"/assessments/{verdict.id}", f"/board?scanner={scanner}", f"/studies?scanner={scanner}"):
        text = api.http.get(page, follow_redirects=True).text
        assert "Novelty" in text
        assert "12.3 ml" in text


def test_a_picture_says_why_it_is_missing(api):
    never_made, purged = attempt("cannot_assess"), attempt("accept", 1)
    add_study(api.store, never_made, purged)
    with api.store.write() as session:
        session.get(Assessment, purged.id).has_pixels = False
    for name, status in [("unknown", 404), (never_made.id, 404), (purged.id, 410)]:
        assert api.http.get(f"/api/v1/assessments/{name}/overlay.png").status_code == status


def test_shadow_mode_shows_verdicts_to_an_administrators_program_only(api):
    scanner = unique("MR/")
    study = add_study(api.store, verdict := attempt("rescan", 7.77), scanner=scanner)
    api.http.patch(f"/api/v1/scanners/{scanner}", json={"shadow": True}).raise_for_status()
    reader = api.client(api.token("reader"))
    paths = [address(study), f"{address(study)}/history"]
    paths += [f"/api/v1/{name}?scanner={scanner}" for name in ("studies", "trends", "verdicts.csv")]
    for path in paths:
        assert "7.77" in api.http.get(path).text
        assert "7.77" not in reader.get(path).raise_for_status().text
    assert '"rescan"' not in reader.get(address(study)).text
    assert uids(reader.get("/api/v1/studies", params={"scanner": scanner, "recommendation": "rescan"})) == []
    assert (
        reader.put(f"/api/v1/assessments/{verdict.id}/action", json={"action": "rescanned"}).status_code
        == 409
    )
    for page in (f"/assessments/{verdict.id}", f"/board?scanner={scanner}"):
        text = api.http.get(page, follow_redirects=True).text
        assert "PHANTOM, STORED" in text
        assert not any(word in text for word in ("7.77", "7.8 mm", "Rescan"))


def test_changing_a_scanner_keeps_what_was_left_out(api):
    path = f"/api/v1/scanners/{unique('MR')}"
    api.http.patch(path, json={"remedies": ["multi_shot"], "validated": True})
    profile = api.http.patch(path, json={"shadow": True}).json()
    assert (profile["remedies"], profile["validated"], profile["shadow"]) == (["multi_shot"], True, True)
    assert api.http.patch(path, json={"shaddow": False}).status_code == 422
