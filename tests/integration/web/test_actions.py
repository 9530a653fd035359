"""What staff did: recorded by hand, or unasked when a repeat comes."""

import pytest

from prostate_qc.store import actions, listing
from prostate_qc.store.columns import now
from prostate_qc.store.tables import Assessment, Scan
from tests.harness.web import add_study, attempt, t2_check, unique


def dwis(*verdicts, **fields):
    return [attempt(verdict, dwi_series_uid=unique("1."), **fields) for verdict in verdicts]


def publish(api, study):
    """Do what the pipeline does after each publication, and list what then stands recorded."""
    with api.store.write() as session:
        actions.record_repeats(session, *listing.with_uid(session, study.study_instance_uid), study)
    return api.http.get(f"/api/v1/studies/{study.study_instance_uid}/actions").raise_for_status().json()


def action_of(scan):
    return f"/api/v1/assessments/{scan.id}/action"


def test_a_second_action_corrects_the_first_and_can_be_undone(api):
    study = add_study(api.store, verdict := attempt("rescan", 8))
    assert api.http.put(action_of(verdict), json={"action": "went_on"}).status_code == 422
    api.http.put(action_of(verdict), json={"action": "went_on", "reason": "no_time"}).raise_for_status()
    api.http.put(action_of(verdict), json={"action": "rescanned"}).raise_for_status()
    (recorded,) = publish(api, study)
    assert (recorded["action"], recorded["reason"], recorded["actor"]) == ("rescanned", None, "PQC_API_TOKEN")
    assert api.http.delete(action_of(verdict)).status_code == 204
    assert publish(api, study) == []
    trail = api.http.get("/api/v1/audit", params={"study_instance_uid": study.study_instance_uid}).json()
    assert [entry["action"] for entry in trail] == ["action_undone", "rescanned", "went_on"]


def test_a_repeat_records_a_rescan_of_the_bad_scan_once(api):
    bad_t2, (bad, good, planned) = t2_check("rescan"), dwis("review", "accept", "accept")
    high_b = dwis("rescan", purpose="high_b")
    study = add_study(api.store, *high_b, bad, good, planned, t2_checks=[bad_t2, t2_check("accept")])
    recorded = [(each["assessment_id"], each["action"], each["automatic"]) for each in publish(api, study)]
    assert recorded == [(bad_t2.id, "rescanned", True), (bad.id, "rescanned", True)]
    api.http.delete(action_of(bad)).raise_for_status()
    assert [each["assessment_id"] for each in publish(api, study)] == [bad_t2.id]


@pytest.mark.parametrize(("is_said_first", "stands"), [(True, "rescanned"), (False, "went_on")])
def test_the_later_of_going_on_and_a_repeat_stands(api, is_said_first, stands):
    bad, repeat = dwis("rescan", "accept")
    study = add_study(api.store, bad, repeat)
    api.http.put(action_of(bad), json={"action": "went_on", "reason": "no_time"}).raise_for_status()
    with api.store.write() as session:
        session.query(Scan).filter(Scan.series_uid == repeat.dwi_series_uid, is_said_first).update(
            {"received_at": now()}
        )
    assert [each["action"] for each in publish(api, study)] == [stands]


def test_a_repeat_in_shadow_mode_answers_no_verdict(api):
    study = add_study(api.store, *dwis("rescan", "accept"), scanner=unique("MR"))
    for shadow in (True, False):
        api.http.patch(f"/api/v1/scanners/{study.scanner}", json={"shadow": shadow}).raise_for_status()
        assert publish(api, study) == []


def test_an_action_stays_with_its_scan_when_a_new_t2_has_it_measured_again(api):
    study = add_study(api.store, first := attempt("rescan", 8))
    api.http.put(action_of(first), json={"action": "rescanned"}).raise_for_status()
    with api.store.write() as session:
        old = session.get(Assessment, first.id)
        old.superseded_at, again = now(), unique("again")
        session.add(
            Assessment(id=again, study=old.study, scan=old.scan, dwi_series_uid="1.3", state="assessed")
        )
    assert [(each["assessment_id"], each["recommendation"]) for each in publish(api, study)] == [
        (again, "rescan")
    ]
