"""What is lost or damaged is noticed, and what is owed is made up for."""

from datetime import timedelta

import pytest
from sqlalchemy import select, update

from prostate_qc.dicom.parse import read_header
from prostate_qc.store.columns import now
from prostate_qc.store.scans import FEWEST_FOR_A_HABIT
from prostate_qc.store.tables import Assessment, Instance, Scan, Study
from tests.harness.exams import new_exam
from tests.harness.system import eventually


@pytest.fixture
def exam(tmp_path):
    return new_exam(tmp_path)


def stored(service, path):
    header = read_header(path.read_bytes())
    return service.store.files.folder(header.exam_key) / f"{header.key}.dcm"


def overwrite_part(path):
    data = bytearray(path.read_bytes())
    start = len(data) * 3 // 4
    data[start : start + 1024] = b"U" * 1024
    path.write_bytes(data)


def change(service, table, exam, **values):
    with service.store.write() as session:
        study_id = session.scalar(select(Study.id).filter_by(study_uid=exam.uid))
        own = {"id": study_id} if table is Study else {"study_id": study_id}
        session.execute(update(table).filter_by(**own).values(values))


def test_damaged_images_are_never_judged_and_a_resend_mends_them(service, exam):
    service.send(exam.dwi)
    overwrite_part(stored(service, exam.dwi[10]))
    stored(service, exam.dwi[11]).unlink()
    stored(service, exam.dwi[12]).write_bytes(b"")
    service.send(exam.t2)
    failed = service.study(exam.uid)
    assert (failed["state"], failed["recommendation"]) == ("failed", None)
    assert "send the exam again" in failed["reasons"][0]["text"]
    service.send(exam.images)
    assert service.study(exam.uid, after=failed["revision"])["recommendation"] == "accept"


def test_a_file_without_a_checksum_is_unverified_and_a_damaged_cache_is_rebuilt(service, exam):
    service.send(exam.t2)
    service.study_when(exam.uid, lambda study: any(each["recommendation"] for each in study["t2_checks"]))
    change(service, Instance, exam, checksum=None, image=None)
    folder = stored(service, exam.t2[0]).parent
    for cached in [*folder.glob("*.t2"), *folder.glob("*.gland")]:
        overwrite_part(cached)
    service.send(exam.dwi)
    study = service.study(exam.uid)
    assert study["recommendation"] == "accept"
    service.send(exam.t2)
    assert service.study(exam.uid, wait=0) == study

    picture = f"/api/v1/assessments/{study['assessments'][0]['id']}/overlay.png"
    intact = service.http.get(picture).content
    (maps,) = folder.glob("*.maps")
    overwrite_part(maps)
    next(folder.glob("*.pair")).unlink()
    with service.store.read() as session:
        row = session.get(Assessment, study["assessments"][0]["id"])
        assert service.store.files.maps(row) is None
        eventually(lambda: service.store.files.maps(row), timeout_s=120)
    assert service.http.get(picture).content == intact


def test_an_assessment_whose_job_is_lost_is_finished(service, exam):
    service.send(exam.images)
    service.study(exam.uid)
    change(service, Assessment, exam, state="processing", verdict=None, recommendation=None)
    change(service, Study, exam, state="processing", due_at=None)
    assert service.study(exam.uid, wait=120)["state"] == "assessed"


def test_a_clock_stepped_back_stalls_nothing(service, exam):
    service.send(exam.t2 + exam.dwi[:-3])
    later = now() + timedelta(hours=1)
    change(service, Instance, exam, received_at=later)
    change(
        service, Study, exam, last_received_at=later, due_at=later, received=Study.received + 1, arriving=True
    )
    assert service.study(exam.uid, wait=120)["state"] == "assessed"


def test_a_dwi_without_its_usual_high_b_is_never_accepted_meanwhile(service, exam, tmp_path):
    for _ in range(FEWEST_FOR_A_HABIT):
        service.send((earlier := new_exam(tmp_path)).images, "HABITUAL")
        service.study(earlier.uid)
        change(service, Scan, earlier, essentials_met=["dwi_high_b"])
    service.send(exam.images, "HABITUAL")
    study = service.study_when(exam.uid, lambda study: study["recommendation"])
    assert (study["recommendation"], study["reasons"][0]["code"]) == ("review", "essential_missed")
