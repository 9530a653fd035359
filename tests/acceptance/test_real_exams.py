"""The main job, on real exams: in over C-STORE, out over REST, and the same after a restart."""

import pydicom
import pytest

from tests.harness.service import Service
from tests.harness.system import eventually, is_listening

SERIES = {"ProstateX-0000": (4, 6), "ProstateX-0218": (5, 8)}


def study_uid(folder):
    return pydicom.dcmread(next(folder.rglob("*.dcm"))).StudyInstanceUID


@pytest.fixture(scope="module")
def site(data, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("real")) as service:
        for name in SERIES:
            service.send(data / "exams" / name)
        yield service


@pytest.mark.parametrize("name", SERIES)
def test_a_whole_exam_is_assessed_from_the_right_series(site, data, name):
    study = site.study(study_uid(data / "exams" / name))
    numbers = {series["series_instance_uid"]: series["series_number"] for series in study["series"]}
    main = study["assessments"][0]
    assert (numbers[main["t2_series_uid"]], numbers[main["dwi_series_uid"]]) == SERIES[name]
    assert study["state"] == "assessed"
    assert {study["recommendation"], main["recommendation"]} <= {"accept", "review", "rescan"}
    figures = [main["segmentation_factor"], main["registration_factor_mm"], *main["displacement"].values()]
    assert all(0 <= figure < 30 for figure in figures)
    distances = main["prototypes"]["distortion"]["distances"]
    assert distances.keys() == {"acceptable", "severe"}
    assert all(0 < distance < 2 for distance in distances.values())
    assert study["patient_id"] not in site.log.read_text() + site.http.get("/metrics").text


def test_the_documents_are_the_same_after_a_restart(site, data):
    uids = [study_uid(data / "exams" / name) for name in SERIES]
    before = list(map(site.study, uids))
    site.kill(None)
    site.start()
    assert list(map(site.study, uids)) == before


def test_serve_starts_a_dead_role_again(site):
    (listener,) = [
        process
        for process in site.family()
        if site.dicom_port in [connection.laddr.port for connection in process.net_connections()]
    ]
    listener.kill()
    eventually(lambda: not listener.is_running())
    eventually(lambda: is_listening(site.dicom_port) and site.readiness() == 200)
