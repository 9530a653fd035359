"""Results reach a real Orthanc, however long it was away."""

import json
import subprocess
from contextlib import contextmanager
from io import BytesIO

import httpx
import pydicom

from tests.harness.exams import new_exam
from tests.harness.service import ROLES, Service
from tests.harness.system import eventually, free_port, is_listening, require


@contextmanager
def orthanc(folder, dicom_port):
    http_port = free_port()
    settings = {"DicomAet": "PACS", "DicomPort": dicom_port, "HttpPort": http_port, "Plugins": []}
    settings |= {"StorageDirectory": str(folder / "orthanc"), "IndexDirectory": str(folder / "orthanc")}
    (folder / "orthanc.json").write_text(json.dumps(settings))
    with (
        subprocess.Popen([require("Orthanc"), folder / "orthanc.json"], stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{http_port}", trust_env=False, timeout=60) as api,
    ):
        try:
            eventually(lambda: is_listening(http_port))
            yield api
        finally:
            process.kill()


def test_results_wait_for_pacs_across_a_restart_and_start_nothing_when_they_come_back(tmp_path):
    require("Orthanc")
    pacs = {"host": "127.0.0.1", "port": free_port(), "ae_title": "PACS"}
    shown, hidden = new_exam(tmp_path, warp_mm=9), new_exam(tmp_path)
    with Service(tmp_path, roles=ROLES, pacs=pacs, quiet_s=1) as site:
        assert site.http.patch("/api/v1/scanners/SHADOWED", json={"shadow": True}).is_success
        site.send(hidden.images, "SHADOWED")
        assert site.study(hidden.uid)["state"] == "assessed"
        site.send(shown.images)
        before = site.study(shown.uid)
        eventually(lambda: site.metric('pqc_pacs_sends_total{outcome="failed"}'))
        site.kill("preprocess")
        site.launch("preprocess")
        with orthanc(tmp_path, pacs["port"]) as archive:
            eventually(lambda: site.metric('pqc_pacs_sends_total{outcome="stored"}'))
            eventually(lambda: not site.metric('pqc_queue_depth{queue="pacs"}'))
            files = [
                archive.get(f"/instances/{name}/file").content for name in archive.get("/instances").json()
            ]
        stored = [pydicom.dcmread(BytesIO(file)) for file in files]
        assert sorted(each.SOPClassUID.name.split()[-2] for each in stored) == ["Image", "SR"]
        assert {(each.StudyInstanceUID, each.PatientID) for each in stored} == {(shown.uid, shown.patient_id)}

        site.send(stored, "PACS")
        assert site.study(shown.uid, wait=0) == before
