"""Reports, validations and control charts, on scans whose figures the tests choose."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from sqlalchemy import select

from prostate_qc.results import CheckResult, Limits, Note, ScanProtocol, Verdict
from prostate_qc.site.commissioning import watch
from prostate_qc.site.criteria import criteria_for
from prostate_qc.site.installed import installed
from prostate_qc.store import scanners
from prostate_qc.store.tables import Assessment
from prostate_qc.store.validations import Validation, is_validated
from tests.harness.web import add_study, attempt, unique


class Scanner:
    """One scanner's exams, as the pipeline would publish them."""

    def __init__(self, api):
        self.api, self.name = api, unique("MR/")
        self.address = f"/api/v1/scanners/{self.name}"

    def scan(
        self, warp_mm=1, *, software="D11", echo_ms=63, snr=10, live=True, days_ago=0, model=None, **more
    ):
        status, verdict = ("fail", "rescan") if warp_mm >= 5 else ("pass", "accept")
        document = attempt(
            verdict,
            warp_mm,
            checks=[
                CheckResult(
                    code="warp", status=status, value=warp_mm, text=f"The gland is warped by {warp_mm} mm."
                ),
                CheckResult(code="dwi_noise", status="pass", value=snr, text="Fine."),
            ],
            policy=Limits(),
            model_version=model or installed(self.api.store).model_version,
            software_version=software,
            acquired_at=datetime.now() - timedelta(days=days_ago),
            scan_protocol=ScanProtocol(echo_time_ms=echo_ms, thickness_mm=3),
            **more,
        )
        self.latest = add_study(self.api.store, document, scanner=self.name)
        with self.api.store.write() as session:
            scan = session.get(Assessment, document.id).scan
            scan.live = live
            watch.after_verdict(session, scan, Verdict(**dict(document)))
        return document.id

    def covers(self, assessment_id):
        with self.api.store.read() as session:
            return is_validated(session, session.get(Assessment, assessment_id).scan)

    def change(self, **fields):
        return self.api.http.patch(self.address, json=fields)

    def report(self, **params):
        return self.api.http.get(f"{self.address}/commissioning", params=params).raise_for_status().json()

    @property
    def lapse(self):
        profile = self.report()["scanner"]
        assert profile["validated"] is (profile["lapse"] is None)
        return profile["lapse"]


@pytest.fixture
def scanner(api):
    return Scanner(api)


def test_the_report_counts_what_the_readers_and_the_service_said(api, scanner):
    for warp_mm, score in [(1, 3), (2, 2), (2.5, 1), (6, 1), (7, 2), (9, 1)]:
        grade = {"label": score, "pi_qual_version": "v2"}
        api.http.put(f"/api/v1/assessments/{scanner.scan(warp_mm)}/labels/pi_qual", json=grade)
    api.http.put(f"/api/v1/assessments/{scanner.scan(model='older', live=False)}/labels/pi_qual", json=grade)
    report = scanner.report()
    (found,) = report["against_readers"]
    assert (found["scans"], found["patients"], found["of_other_models"]) == (6, 6, 1)
    assert found["confusion"]["v2_under_2"] == {"accept": 1, "review": 0, "rescan": 2, "cannot_assess": 0}
    warp = found["limits"][0]
    assert warp["roc"]["auc"] == pytest.approx(7 / 9)
    at_two = next(each for each in warp["candidates"] if each["limit"] == 2)
    assert (at_two["sensitivity"]["count"], at_two["specificity"]["count"]) == (3, 1)
    assert [each["recommendation"] for each in found["disagreements"]] == ["accept", "rescan"]
    assert found["still_needed"]["scans"] == 2 * found["still_needed"]["worse"]
    assert report["without_labels"]["verdicts"]["rescan"]["value"] == 0.5
    assert scanner.report(since="2999-01-01")["against_readers"] == []

    validated = api.http.post(f"{scanner.address}/validations", json={"report_id": report["id"]}).json()
    assert (validated["by"], validated["software_versions"]) == ("PQC_API_TOKEN", {"dwi": "D11"})
    api.http.put(f"/api/v1/assessments/{scanner.scan()}/labels/pi_qual", json=grade)
    assert (
        api.http.post(f"{scanner.address}/validations", json={"report_id": report["id"]}).status_code == 409
    )
    (kept,) = scanner.report(validation=validated["id"])["against_readers"]
    assert (kept["confusion"], kept["disagreements"]) == (found["confusion"], [])
    for query in ({}, {"validation": validated["id"]}):
        assert "PI-QUAL v2" in api.http.get(f"/commissioning/{scanner.name}", params=query).text
    assert api.client(api.token("reader")).get(f"{scanner.address}/commissioning").status_code == 403


def test_a_scanner_that_has_not_sent_has_an_empty_report(api, scanner):
    assert api.http.get(f"{scanner.address}/commissioning").status_code == 404
    scanner.change(shadow=True, validated=True)
    assert api.http.get(f"/commissioning/{scanner.name}").status_code == 200
    assert scanner.name in api.http.get("/commissioning").text
    assert scanner.covers(scanner.scan())
    scanner.scan(software="XA50")
    assert scanner.lapse == "The software changed from D11 to XA50."


def test_a_validation_covers_only_exams_made_and_sent_while_it_held(scanner):
    scanner.scan(software="B17", days_ago=900)
    before = scanner.scan()
    scanner.change(validated=True)
    during, pulled = scanner.scan(days_ago=0.02), scanner.scan(software="B19", live=False)
    sent_late = scanner.scan(software="B17", days_ago=800)
    assert scanner.lapse is None
    updated, after = scanner.scan(software="XA50"), scanner.scan()
    assert [each for each in (before, during, pulled, sent_late, updated, after) if scanner.covers(each)] == [
        during
    ]
    assert scanner.lapse == "The software changed from D11 to XA50."


def test_only_a_protocol_change_that_lasts_ends_a_validation(scanner):
    scanner.scan()
    scanner.change(validated=True)
    covered = [scanner.covers(scanner.scan(echo_ms=echo_ms)) for echo_ms in (85, 85, 65, 85, 85)]
    assert (covered, scanner.lapse) == ([False, False, True, False, False], None)
    scanner.scan(echo_ms=85)
    assert scanner.lapse == "The DWI protocol changed: TE from 63 to 85 ms."
    assert [change["text"] for change in scanner.report()["changes"]] == [scanner.lapse]
    scanner.change(validated=True)
    assert scanner.covers(scanner.scan(echo_ms=85))


def test_a_new_model_ends_a_validation_at_the_start(api, scanner):
    scanner.change(validated=True)
    with api.store.write() as session:
        session.scalar(select(Validation).filter_by(scanner=scanner.name)).model_version = "older"
        watch.at_start(session)
    assert scanner.lapse.startswith("The model changed from older to ")


def test_limits_are_the_scanners_own_are_audited_and_end_a_validation(api, scanner):
    revision = scanner.change(validated=True).json()["revision"]
    for bad in ({"severe_mm": 2}, {"checks": {"sharpness": {"fail": 1}}}, {"severe": 6}):
        assert scanner.change(limits=bad).status_code == 422
    assert scanner.lapse is None
    scanner.change(limits={"severe_mm": 6}, revision=revision).raise_for_status()
    assert scanner.change(shadow=True, revision=revision).status_code == 409
    assert scanner.lapse == "PQC_API_TOKEN changed the limits."
    (entry, *_) = api.http.get("/api/v1/audit", params={"action": "changed_scanner"}).json()
    assert entry["detail"] == scanner.name + ': {"limits":{"severe_mm":6.0}}'
    with api.store.write() as session:
        scanners.split_off(session, part := unique("MR"), scanner.name)
        found = [
            criteria_for(api.store, session, name).limits.severe_mm for name in (scanner.name, part, "other")
        ]
    assert found == [6, 6, 5]


def test_the_protocol_passes_once_it_is_mended(scanner):
    too_long = [Note(code="dwi_echo_time", text="The DWI's TE is 99 ms; PI-RADS v2.1 recommends less.")]

    def items():
        return {each["code"]: each for each in scanner.report()["protocol"] if "RADS" in each["standard"]}

    for _ in range(5):
        scanner.scan(echo_ms=99, protocol=too_long)
    assert [items()[code]["passes"] for code in ("dwi_echo_time", "dwi_gap", "dwi_low_b")] == [
        False,
        True,
        None,
    ]
    for _ in range(3):
        scanner.scan()
    assert (items()["dwi_echo_time"]["passes"], items()["dwi_echo_time"]["met"]["value"]) == (True, 3 / 8)


def test_a_failing_coil_is_flagged_on_the_page_and_in_the_metrics(api, scanner):
    def flagged():
        return [chart["code"] for chart in scanner.report()["charts"] if chart["drifting"]]

    for snr in np.random.default_rng(0).normal(10, 2, 25):
        scanner.scan(snr=snr)
    for _ in range(10):
        scanner.scan(snr=5, live=False)
    assert flagged() == []
    for _ in range(10):
        scanner.scan(snr=5)
    assert flagged() == ["dwi_noise"]
    assert "Drift is flagged" in api.http.get(f"/commissioning/{scanner.name}").text
    assert f'pqc_drift{{check="dwi_noise",scanner="{scanner.name}"}} 1.0' in api.http.get("/metrics").text
    api.http.post(f"{scanner.address}/baseline").raise_for_status()
    assert flagged() == []
