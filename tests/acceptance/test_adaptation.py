"""A site's first ten minutes: exams, labels on the page, a prototype set, and a PI-QUAL answer."""

import io
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

from prostate_qc.assess.prototypes import PrototypeSet
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, PROTONET, PROTOTYPES, embedder_version, write_manifest
from prostate_qc.measure.protonet.network import ProtoNet
from prostate_qc.simulation.phantom_exam import PhantomExam
from tests.harness.browser import chromium, signed_in
from tests.harness.service import Service
from tests.harness.system import eventually


def push(service, seed, warp_mm):
    exam = PhantomExam(seed=seed, accession_number=f"A{seed}", slices=20)
    service.send(exam.t2(matrix=160) + exam.dwi(warp_mm, b_values=(50, 1400)))
    return exam.study_uid


def assessment(service, study_uid):
    (only,) = service.study(study_uid)["assessments"]
    return only


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    """A service of its own, since it is restarted; and its ten support scans, the five poor ones last."""
    with Service(tmp_path_factory.mktemp("adapted"), quiet_s=2) as service, chromium() as browser:
        studies = [push(service, seed, 0 if seed < 5 else 9) for seed in range(10)]
        scans = [assessment(service, uid) for uid in studies]
        assert [list(scan["prototypes"]) for scan in scans] == [["distortion"]] * 10

        sheet = "Accession number;Label\n" + "".join(f"A{seed};{5 if seed < 5 else 2}\n" for seed in range(9))
        with signed_in(browser, service.url, service.token, "/labels?task=pi_qual+v1") as page:
            page.get_by_label("File").set_input_files(
                {"name": "a.csv", "mimeType": "", "buffer": sheet.encode()}
            )
            page.get_by_role("button", name="Import").click()
            expect(page.get_by_text("9 added, 0 replaced")).to_be_visible()
            page.get_by_role("button", name="Start grading").click()
            page.get_by_role("button", name="2 poor").click()
            expect(page.get_by_text("5 × 4 or more, 5 × under 4")).to_be_visible()
            page.get_by_role("link", name="build a prototype set").click()
            page.get_by_role("button", name="Build a set").click()
            expect(page.locator("#adaptation-1")).to_contain_text("Leave one patient out")
            page.get_by_role("button", name="Activate").click()
            expect(page.get_by_role("button", name="Roll back")).to_be_visible()
            page.goto(f"{service.url}/assessments/{scans[0]['id']}")
            expect(page.get_by_role("button", name="5 optimal")).to_have_attribute("aria-pressed", "true")
        yield service, [scan["id"] for scan in scans]


def test_after_ten_labelled_exams_the_eleventh_gets_a_pi_qual_answer(adapted):
    service, support = adapted
    poor, good = (assessment(service, push(service, seed, warp_mm)) for seed, warp_mm in ((10, 9), (11, 0)))
    answer = poor["prototypes"]["pi_qual"]
    assert list(answer["distances"]) == ["v1_4_or_more", "v1_under_4"]
    assert answer["probability"] > 0.5 > good["prototypes"]["pi_qual"]["probability"]
    assert answer["prototype_set"] == service.http.get("/api/v1/adaptations/1").json()["version"]
    assert len(answer["nearest"]) == 3
    assert {scan["assessment_id"] for scan in answer["nearest"]} < set(support)
    assert poor["model_version"] and poor["ensemble_version"] and poor["policy"]

    picture = service.http.get(f"/api/v1/assessments/{poor['id']}/grad-cam.png", params={"task": "pi_qual"})
    assert np.asarray(Image.open(io.BytesIO(picture.raise_for_status().content))).std() > 0


def test_with_a_new_model_the_support_scans_are_embedded_again(adapted, tmp_path):
    service, _ = adapted
    before = service.http.get("/api/v1/adaptations/1").json()
    service.http.patch("/api/v1/scanners/MR1", json={"validated": True}).raise_for_status()

    # Negating every embedding keeps all cosines, but a stale embedding would now point the wrong way.
    bundle = shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle")
    network = ProtoNet.load(bundle / PROTONET)
    with torch.no_grad():
        for parameter in network.project.parameters():
            parameter.neg_()
    network.save(bundle / PROTONET)
    write_manifest(bundle, PROTONET)
    vectors = PrototypeSet.load(bundle / PROTOTYPES).vectors()
    prototypes = PrototypeSet.from_means(-vectors, np.array([False, True]), embedder_version(bundle))
    (bundle / PROTOTYPES).write_text(prototypes.model_dump_json())
    write_manifest(bundle, PROTOTYPES)
    service.stop()
    service.settings["bundle"] = str(bundle)
    service.start()
    assert service.http.get("/api/v1/scanners").json()[0]["lapse"].startswith("The model changed")

    after = eventually(
        lambda: (found := service.http.get("/api/v1/adaptations/1").json())["review"] and found
    )
    answer = assessment(service, push(service, 10, 9))["prototypes"]["pi_qual"]
    assert answer["prototype_set"] == after["version"] != before["version"]
    assert answer["probability"] > 0.5
