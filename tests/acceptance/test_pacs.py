"""Results reach a real Orthanc, however long it was away."""

import ssl
from io import BytesIO

import pydicom
import pytest
from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage, SecondaryCaptureImageStorage
from pynetdicom import AE, StoragePresentationContexts, evt

from prostate_qc.dicom.sender import send
from prostate_qc.errors import ProstateQCError
from tests.harness import series as make
from tests.harness.exams import new_exam
from tests.harness.orthanc import orthanc
from tests.harness.service import ROLES, Service
from tests.harness.system import certificate, eventually, free_port, require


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

        _only_what_was_refused_is_sent_again(site, pacs["port"], new_exam(tmp_path))


def _only_what_was_refused_is_sent_again(site, port, exam):
    """PACS refuses the report twice, quoting the patient, and meanwhile the report is damaged on our disk."""
    offered = []

    def store(event):
        offered.append(event.request.AffectedSOPClassUID)
        status = Dataset()
        status.Status, status.ErrorComment = 0, f"No order for {exam.patient_id}"
        if offered[-1] == ComprehensiveSRStorage and offered.count(ComprehensiveSRStorage) < 3:
            status.Status = 0xA700
            for path in site.data_dir.rglob("*.report.report"):
                path.write_bytes(path.read_bytes()[:-99])
        return status

    archive = AE("PACS")
    archive.supported_contexts = StoragePresentationContexts
    archive.start_server(("127.0.0.1", port), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    try:
        site.send(exam.images)
        eventually(lambda: site.metric('pqc_pacs_sends_total{outcome="stored"}') == 2)
    finally:
        archive.shutdown()
    assert offered == [SecondaryCaptureImageStorage, *[ComprehensiveSRStorage] * 3]
    assert "0xA700" in site.log.read_text() and exam.patient_id not in site.log.read_text()


def test_a_certificate_that_does_not_fit_is_named(tmp_path):
    theirs, other = (certificate(tmp_path, name) for name in ("theirs", "other"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=other[0])
    context.load_cert_chain(*theirs)
    context.verify_mode = ssl.CERT_REQUIRED
    archive, port = AE("PACS"), free_port()
    archive.supported_contexts = StoragePresentationContexts
    archive.start_server(("127.0.0.1", port), block=False, ssl_context=context)
    try:
        for host, trusted, cause in [
            ("127.0.0.1", other, "certificate that is not accepted: self.signed"),
            ("localhost", theirs, "certificate that is not accepted: Hostname mismatch"),
            ("127.0.0.1", theirs, "does not accept our TLS certificate"),
        ]:
            tls = ssl.create_default_context(cafile=trusted[0])
            with pytest.raises(ProstateQCError, match=cause):
                send(make.t2()[:1], host, port, called_ae="PACS", calling_ae="QC", tls=tls)
    finally:
        archive.shutdown()
