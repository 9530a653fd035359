"""Whose images they are: conflicts are named, corrections are followed, and nothing is judged in doubt."""

import pydicom
import pytest
from sqlalchemy import select

from prostate_qc.pipeline.jobs import requests
from prostate_qc.store.tables import Scan, Study, Visit
from tests.harness.exams import new_exam
from tests.harness.series import edited


@pytest.fixture
def exam(tmp_path):
    return new_exam(tmp_path)


def under(paths, **details):
    return edited(list(map(pydicom.dcmread, paths)), **details)


def codes(notes):
    return [note["code"] for note in notes]


def test_differing_names_wait_for_staff(service, exam):
    service.send(under(exam.t2, PatientName="PHANTOM^ONE") + under(exam.dwi, PatientName="PHANTOM^TWO"))
    study = service.study_when(exam.uid, lambda study: study["state"] != "receiving")
    assert (study["state"], study["recommendation"]) == ("waiting_for_confirmation", None)
    assert study["assessments"][0]["recommendation"] is None
    assert all(name in study["conflicts"][0]["text"] for name in ("PHANTOM^ONE", "PHANTOM^TWO"))
    with service.store.write() as session:
        requests.confirm_patient(session, session.scalar(select(Study).filter_by(study_uid=exam.uid)))
    study = service.study(exam.uid)
    assert (study["recommendation"], codes(study["conflicts"])) == ("accept", ["name_conflict"])


def test_a_corrected_name_and_accession_number_are_followed(service, exam):
    wrong = {"AccessionNumber": "WRONG"}
    service.send(
        under(exam.t2, PatientName="PHANTOM^ONE", **wrong)
        + under(exam.dwi, PatientName="phantom^one^^", **wrong)
    )
    before = service.study(exam.uid)
    assert (before["recommendation"], before["conflicts"]) == ("accept", [])
    service.send(under(exam.images, PatientName="PHANTOM^TWO", AccessionNumber=exam.patient_id[:16]))
    after = service.study(exam.uid, after=before["revision"])
    assert (after["patient_name"], after["conflicts"]) == ("PHANTOM^TWO", [])
    assert after["assessments"] == before["assessments"]
    assert service.http.get("/api/v1/studies", params={"accession_number": exam.patient_id[:16]}).json() == [
        after
    ]


def test_a_dwi_under_another_id_is_explained_and_its_correction_followed(service, exam):
    other_id = exam.patient_id[::-1]
    service.send(exam.t2 + under(exam.dwi, PatientID=other_id))
    for patient_id in (exam.patient_id, other_id):
        study = service.study_when(exam.uid, lambda study: study["conflicts"], patient_id=patient_id)
        assert "patient_id_conflict" in codes(study["reasons"])
        assert "correct_patient_id" in codes(study["advice"])
    service.send(exam.dwi)
    left = service.study_when(exam.uid, lambda study: study["state"] == "ignored", patient_id=other_id)
    assert (codes(left["reasons"]), left["series"]) == (["moved"], [])
    study = service.study_when(
        exam.uid, lambda study: study["recommendation"] and not study["conflicts"], patient_id=exam.patient_id
    )
    assert study["recommendation"] == "accept"


def test_each_scan_belongs_to_the_scanner_that_made_it(service, exam):
    service.send(exam.t2, "MR3T")
    service.send(under(exam.dwi, AcquisitionDate="20000101"), "MR15")  # its clock is behind
    study = service.study(exam.uid)
    assert (study["scanner"], study["scanners"]) == ("MR15", ["MR3T", "MR15"])
    assert (study["t2_checks"][0]["scanner"], study["assessments"][0]["scanner"]) == ("MR3T", "MR15")
    with service.store.read() as session:
        scans = session.execute(select(Scan.role, Scan.scanner).join(Study).filter_by(study_uid=exam.uid))
        visits = session.scalars(select(Visit.scanner).join(Study).filter_by(study_uid=exam.uid))
        assert (set(scans), set(visits)) == ({("t2", "MR3T"), ("dwi", "MR15")}, {"MR3T", "MR15"})
    for scanner in study["scanners"]:
        assert study in service.http.get("/api/v1/studies", params={"scanner": scanner}).json()
