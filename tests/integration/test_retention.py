"""What is deleted, when, and what stays."""

import subprocess
from datetime import timedelta

import pydicom
import pytest
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid
from sqlalchemy import update

from prostate_qc.pipeline.jobs.requests import request_embedding
from prostate_qc.store.columns import now
from prostate_qc.store.retention import delete_old_pixels
from prostate_qc.store.tables import Assessment, Study
from tests.harness.exams import new_exam
from tests.harness.system import eventually


def aged(service, exam, days):
    """Run retention as if the exam had come so long ago, and return the kinds of file that are left."""
    with service.store.write() as session:
        earlier = update(Study).filter_by(study_uid=exam.uid).values(last_received_at=now() - timedelta(days))
        key = session.scalar(earlier.returning(Study.key))
    delete_old_pixels(service.store)
    return {path.suffix for path in service.store.files.folder(key).glob("*")}


def screen_shot(exam):
    image = pydicom.dcmread(exam.t2[0])
    image.SOPClassUID, image.SeriesInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    return image


@pytest.fixture
def exam(service, tmp_path):
    exam = new_exam(tmp_path)
    service.send(exam.images)
    assert service.study(exam.uid)["state"] == "assessed"
    return exam


def test_pixels_go_and_the_verdict_stays_whatever_comes_later(service, exam):
    verdicts = service.study(exam.uid)["assessments"]
    assert ".dcm" in aged(service, exam, days=29)
    assert aged(service, exam, days=31) == set()
    assert service.study(exam.uid)["assessments"] == verdicts
    for late in ([screen_shot(exam)], exam.images):
        service.send(late)
        assert service.study(exam.uid)["assessments"] == verdicts


def test_a_support_scan_outlives_retention_and_can_be_embedded_again(service, exam):
    name = service.study(exam.uid)["deciding_assessment_id"]
    with service.store.write() as session:
        scan = session.get(Assessment, name)
        embedding, scan.embedding, scan.support = scan.embedding, None, True
    assert aged(service, exam, days=31) == {".t2", ".gland", ".pair", ".maps"}
    with service.store.write() as session:
        request_embedding(session, session.get(Assessment, name))

    def embedded():
        with service.store.read() as session:
            return session.get(Assessment, name).embedding

    assert eventually(embedded) == pytest.approx(embedding, abs=1e-4)
    with service.store.write() as session:
        session.get(Assessment, name).support = False
    assert aged(service, exam, days=31) == set()


def test_an_ignored_exam_is_kept_for_a_day(service, tmp_path):
    service.send([screen_shot(exam := new_exam(tmp_path))])
    assert service.study(exam.uid)["state"] == "ignored"
    assert aged(service, exam, days=0.9) == {".dcm"}
    assert aged(service, exam, days=1.1) == set()
    refusal = service.http.post(f"/api/v1/studies/{exam.uid}/assess-anyway")
    assert (refusal.status_code, "Send them again" in refusal.text) == (422, True)


def test_an_erased_patient_leaves_no_trace(service, exam, tmp_path):
    service.send((other := new_exam(tmp_path)).t2)
    with service.store.read() as session:
        key = session.query(Study).filter_by(study_uid=exam.uid).one().key
    assert service.http.post("/api/v1/erasures", json={"patient_id": exam.patient_id}).json() == {
        "studies": 1
    }
    assert service.http.get(f"/api/v1/studies/{exam.uid}").status_code == 404
    assert list(service.data_dir.rglob(f"{key}*")) == []
    # Another process reads them: closing a database file here would drop this one's locks on it.
    database = subprocess.check_output(["cat", *service.data_dir.glob("*.sqlite*")])
    assert other.patient_id.encode() in database
    assert exam.patient_id.encode() not in database
    assert exam.uid.encode() not in database
