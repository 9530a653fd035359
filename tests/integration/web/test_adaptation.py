"""Adaptation over REST and from the command line, on stored scans whose embeddings the tests choose."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from prostate_qc.assess.policy import judge
from prostate_qc.cli.main import app
from prostate_qc.measure.measurements import Measurements
from prostate_qc.results import Displacement
from prostate_qc.site.adaptation.sets import Adaptation
from prostate_qc.site.criteria import criteria_for
from prostate_qc.site.installed import installed
from prostate_qc.store.tables import Assessment
from tests.harness.web import add_study, attempt, unique

ADAPTATIONS = "/api/v1/adaptations"


def add_scans(store, scanner, poor, *, factor=0.5):
    """Poor scans lie along another axis of the embedding than good ones. Returns their studies."""
    models, rng, studies = installed(store), np.random.default_rng(len(poor)), []
    size = models.criteria.prototype_sets["distortion"].vectors().shape[1]
    for is_poor in poor:
        factors = {
            "segmentation_factor": factor * (1 + is_poor + rng.normal(0, 0.1)),
            "registration_factor_mm": factor * (1 + is_poor + rng.normal(0, 0.1)),
        }
        scan = attempt("accept", 1.0, model_version=models.model_version, rescan_probability=0.1, **factors)
        studies.append(add_study(store, scan, scanner=scanner))
        embedding = np.eye(size)[int(is_poor)] + rng.normal(0, 0.03, size)
        change(store, studies[-1], embedding=embedding.tolist(), embedder_version=models.embedder_version)
    return studies


def change(store, study, **columns):
    with store.write() as session:
        session.query(Assessment).filter_by(id=study.deciding_assessment_id).update(columns)


def site(store, scanner):
    with store.read() as session:
        return criteria_for(store, session, scanner)


def label(api, study, task, answer, **fields):
    address = f"/api/v1/assessments/{study.deciding_assessment_id}/labels/{task}"
    return api.http.put(address, json={"label": answer, **fields})


def labelled(api, task="distortion", classes=("acceptable", "severe"), counts=(5, 5), **options):
    scanner, poor = unique("MR"), np.repeat([False, True], counts)
    studies = add_scans(api.store, scanner, poor, **options)
    for study, is_poor in zip(studies, poor, strict=True):
        label(api, study, task, classes[int(is_poor)], pi_qual_version="v1").raise_for_status()
    return scanner, studies


def build(api, scanner, **fields):
    return api.http.post(ADAPTATIONS, json={"scanner": scanner, **fields})


def activated(api, scanner, **fields):
    built = build(api, scanner, **fields).raise_for_status().json()
    return api.http.post(f"{ADAPTATIONS}/{built['id']}/activate").raise_for_status().json()


def erase(api, study):
    api.http.post("/api/v1/erasures", json={"patient_id": study.patient_id}).raise_for_status()


def upload(api, text, **fields):
    return api.http.post("/api/v1/labels/import", files={"file": ("labels.csv", text.encode())}, data=fields)


def labels_of(api, scanner):
    found = api.http.get("/api/v1/labels", params={"scanner": scanner}).json()
    return {each["assessment_id"]: each["label"] for each in found}


def test_a_set_is_reviewed_beside_the_present_one_and_answers_only_once_activated(api):
    scanner, _ = labelled(api)
    bundled = site(api.store, scanner).prototype_sets["distortion"].version
    built = build(api, scanner).json()
    review = built["review"]
    assert (built["state"], review["method"], review["patients"]) == ("inactive", "leave_one_patient_out", 10)
    assert (review["candidate"]["balanced_accuracy"], review["present_version"]) == (1, bundled)
    assert review["gain"] == 1 - review["present"]["balanced_accuracy"]
    assert site(api.store, scanner).prototype_sets["distortion"].version == bundled

    api.http.post(f"{ADAPTATIONS}/{built['id']}/activate").raise_for_status()
    assert site(api.store, scanner).prototype_sets["distortion"].version == built["version"]
    assert site(api.store, "another").prototype_sets["distortion"].version == bundled


def test_a_scanners_set_overrides_the_sites_and_each_rolls_back(api):
    task = unique("task_")
    api.http.post("/api/v1/tasks", json={"name": task, "better": "yes", "worse": "no"}).raise_for_status()
    scanner, _ = labelled(api, task, ("yes", "no"))
    first, second = activated(api, scanner, task=task), activated(api, scanner, task=task)
    whole_site = activated(api, None, task=task)
    assert api.http.get(f"{ADAPTATIONS}/{first['id']}").json()["state"] == "replaced"
    assert api.http.post(f"{ADAPTATIONS}/{first['id']}/roll-back").status_code == 422
    assert api.http.delete(f"{ADAPTATIONS}/{second['id']}").status_code == 422
    for answering in (second, first, whole_site):
        assert site(api.store, scanner).prototype_sets[task].version == answering["version"]
        api.http.post(f"{ADAPTATIONS}/{answering['id']}/roll-back").raise_for_status()
    assert task not in site(api.store, scanner).prototype_sets


@pytest.mark.parametrize(
    ("counts", "fields", "message"),
    [
        ((5, 4), {}, "there are 5 acceptable and 4 severe"),
        ((6, 0), {}, "all of one class"),
        ((5, 5), {"kind": "ensemble"}, "needs 10 labelled patients of each class"),
        ((1, 0), {"assessment_ids": ["unknown"]}, "unknown has no distortion label"),
        ((1, 0), {"task": "sharpness"}, "no task called 'sharpness'"),
    ],
)
def test_refusals_name_their_cause(api, counts, fields, message):
    response = build(api, labelled(api, counts=counts)[0], **fields)
    assert response.status_code == 422
    assert message in response.json()["detail"]


def test_scores_of_two_pi_qual_versions_are_never_mixed(api):
    scanner, studies = labelled(api, "pi_qual", (5, 2))
    assert "PI-QUAL version" in label(api, studies[0], "pi_qual", 3).json()["detail"]
    label(api, studies[0], "pi_qual", 3, pi_qual_version="v2").raise_for_status()
    assert "PI-QUAL version" in build(api, scanner, task="pi_qual").json()["detail"]
    assert build(api, scanner, task="pi_qual", pi_qual_version="v1").json()["review"]["patients"] == 10
    assert "1 v2_2_or_more" in build(api, scanner, task="pi_qual", pi_qual_version="v2").json()["detail"]


def test_a_set_of_another_model_is_refused_and_silent_until_its_scans_are_embedded_again(api):
    scanner, studies = labelled(api, "pi_qual", (4, 3))
    active = activated(api, scanner, task="pi_qual")
    change(api.store, studies[0], embedder_version="older")
    assert "pi_qual" not in site(api.store, scanner).prototype_sets
    assert "another model" in api.http.post(f"{ADAPTATIONS}/{active['id']}/activate").json()["detail"]
    assert "another model" in build(api, scanner, task="pi_qual").json()["detail"]
    change(api.store, studies[0], embedder_version=installed(api.store).embedder_version)
    assert "pi_qual" in site(api.store, scanner).prototype_sets


def test_an_erased_patient_leaves_the_set(api):
    scanner, studies = labelled(api, "pi_qual", (4, 3), counts=(6, 5))
    before = activated(api, scanner, task="pi_qual")
    erase(api, studies[0])
    after = site(api.store, scanner).prototype_sets["pi_qual"]
    assert after.version != before["version"]
    assert {scan.assessment_id for scan in after.support} == {
        each.deciding_assessment_id for each in studies[1:]
    }
    erase(api, studies[1])
    assert "pi_qual" not in site(api.store, scanner).prototype_sets
    silenced = api.http.get(f"{ADAPTATIONS}/{before['id']}").json()
    assert (silenced["state"], "erasure" in silenced["obstacle"]) == ("silent", True)


def test_images_are_kept_while_a_label_or_a_set_needs_them(api):
    scanner, (study, *_) = labelled(api)
    built = build(api, scanner).json()

    def is_kept():
        with api.store.read() as session:
            return session.get(Assessment, study.deciding_assessment_id).support

    api.http.delete(
        f"/api/v1/assessments/{study.deciding_assessment_id}/labels/distortion"
    ).raise_for_status()
    assert is_kept()
    api.http.delete(f"{ADAPTATIONS}/{built['id']}").raise_for_status()
    assert not is_kept()


def test_a_refit_gains_where_the_site_grades_differently_but_cannot_accept_a_severe_warp(api):
    scanner, _ = labelled(api, counts=(10, 10), factor=20)
    refit = activated(api, scanner, kind="ensemble")
    assert (refit["review"]["method"], refit["review"]["gain"]) == ("five_fold_by_patient", 0.5)
    adapted = site(api.store, scanner)
    warped = Measurements(
        model_version="",
        images_used="b=50",
        match=0.9,
        uncertainty_mm=0.5,
        displacement=Displacement(local_p95_mm=8, posterior_p95_mm=8),
        segmentation_factor=2,
        registration_factor_mm=4,
    )
    finding = judge(warped, [], adapted)
    assert finding.rescan_probability < 0.5
    assert (finding.recommendation, finding.ensemble_version) == ("rescan", refit["version"])
    with api.store.read() as session:
        row = session.get(Adaptation, refit["id"])
        assert "another model" in row.why_silent(replace(installed(api.store), model_version="newer"))


def test_suggestions_are_unlabelled_and_unlike_the_labelled(api):
    scanner, _ = labelled(api, counts=(2, 0))
    *alike, unlike = add_scans(api.store, scanner, [False, False, False, True])
    found = api.http.get(
        "/api/v1/labels/suggestions", params={"task": "distortion", "scanner": scanner}
    ).json()
    assert found[0]["assessment_id"] == unlike.deciding_assessment_id
    assert {each["accession_number"] for each in found[1:]} == {study.accession_number for study in alike}


def test_a_spreadsheet_is_imported_whole_or_not_at_all(api):
    scanner = unique("MR")
    first, second = add_scans(api.store, scanner, [False, True])
    repeated = add_study(
        api.store, *(attempt("accept", dwi_series_number=n) for n in (3, 4)), scanner=scanner
    )
    with api.store.write() as session:
        for each in repeated.assessments:
            session.get(Assessment, each.id).scan.series_number = each.dwi_series_number
    sheet = (
        "\ufeffPI-QUAL readings;;\r\n\r\nAccession Number;Label;Series number\r\n"
        f"{first.accession_number};5;\r\n{second.accession_number};2,0;\r\n;;\r\n"
    )
    bad = f"unknown;4;\r\n{repeated.accession_number};4;\r\n"
    bad += f"{first.accession_number};1;\r\n{second.accession_number};6;"
    detail = upload(api, sheet + bad, task="pi_qual", pi_qual_version="1").json()["detail"]
    for fault in (
        "row 7: no assessed scan",
        "row 8: 2 scans match",
        "row 9: row 4 gives",
        "row 10: '6'",
    ):
        assert fault in detail
    assert labels_of(api, scanner) == {}

    good = upload(api, f"{sheet}{repeated.accession_number};3;3", task="pi_qual", pi_qual_version="1")
    assert (good.json()["labels"], good.json()["added"]) == (3, 3)
    assert labels_of(api, scanner) == {
        first.deciding_assessment_id: "v1_4_or_more",
        second.deciding_assessment_id: "v1_under_4",
        repeated.assessments[0].id: "v1_under_4",
    }


def test_only_readers_label_and_the_audit_trail_says_who(api):
    (study,) = add_scans(api.store, unique("MR"), [False])
    address, reader = (
        f"/api/v1/assessments/{study.deciding_assessment_id}/labels/distortion",
        unique("reader"),
    )
    assert api.client(api.token("technologist")).put(address, json={"label": "severe"}).status_code == 403
    api.client(api.token("reader", reader)).put(address, json={"label": "severe"}).raise_for_status()
    (entry,) = api.http.get("/api/v1/audit", params={"actor": reader}).json()
    assert (entry["action"], entry["study_instance_uid"]) == ("labelled", study.study_instance_uid)


def test_the_command_line_does_the_same(store, tmp_path):
    def adapt(*words):
        result = CliRunner().invoke(app, ["adapt", *words, "--data-dir", str(store.settings.data_dir)])
        assert result.exit_code == 0, result.exception
        return result.stdout

    studies = add_scans(store, "MR1", [False] * 5 + [True] * 5)
    adapt("add-task", "biopsy_ready", "yes", "no")
    assert len(adapt("suggest", "biopsy_ready", "--count", "4").splitlines()) == 4
    rows = [f"{study.patient_id},{'yes' if index < 5 else 'no'}" for index, study in enumerate(studies)]
    (tmp_path / "labels.csv").write_text("\n".join(["patient_id,label", *rows]))
    adapt("import", str(tmp_path / "labels.csv"), "--task", "biopsy_ready")
    adapt("unlabel", studies[0].deciding_assessment_id, "biopsy_ready")
    assert "biopsy_ready\t4 yes\t5 no" in adapt("tasks")
    adapt("label", studies[0].deciding_assessment_id, "biopsy_ready", "Yes")
    assert "this one: balanced accuracy 100%" in adapt("build", "biopsy_ready")
    adapt("activate", "1")
    assert (
        json.loads(adapt("list", "--json"))["version"]
        == site(store, "MR1").prototype_sets["biopsy_ready"].version
    )
    adapt("roll-back", "1")
    adapt("discard", "1")
    assert adapt("list") == ""
