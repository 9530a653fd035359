"""Faults of the stored data and of the clock. Like those in faults.py, each checks its outcome."""

import time
from datetime import timedelta

from sqlalchemy import select

from prostate_qc.store import jobs
from prostate_qc.store.tables import Study
from prostate_qc.store.upkeep.retention import Retention
from tests.harness.exams import new_exam
from tests.harness.faults import WITH_INJECTED, assert_assessed_once
from tests.harness.service import Service
from tests.harness.system import eventually


def lost_storage(service, name):
    """Part of the data folder vanishes under the running service, and comes back."""
    exam, path = new_exam(service.folder), service.data_dir / name
    service.wait_until_ready()
    away = path.rename(path.with_name("away"))
    try:
        assert service.readiness() == 503
        assert "OutOfResources" in service.send(exam.images, check=False).stdout
    finally:
        away.replace(path)
    began = time.monotonic()
    service.wait_until_ready()
    service.send(exam.images)
    assert_assessed_once(service, exam)
    return {"s to recover": time.monotonic() - began}


def damaged_files(service):
    """A stored image changes on the disk, and later all that was made from the images."""
    service.send((exam := new_exam(service.folder)).dwi)
    folder = _folder(service, exam)
    _overwrite_part(min(folder.glob("*.dcm")))
    service.send(exam.t2)
    failed = service.study(exam.uid)
    assert (failed["state"], failed["recommendation"]) == ("failed", None)
    service.send(exam.images)
    service.study(exam.uid, after=failed["revision"])
    picture = f"/api/v1/assessments/{assert_assessed_once(service, exam)['id']}/overlay.png"
    intact = service.http.get(picture).raise_for_status().content
    for cached in [path for path in folder.iterdir() if path.suffix != ".dcm"]:
        _overwrite_part(cached)
    began = time.monotonic()
    eventually(lambda: service.http.get(picture).content == intact, interval_s=1)
    return {"s to rebuild": time.monotonic() - began}


def lost_jobs(service):
    """The queues are emptied while an exam waits on them."""
    service.kill("inference")
    service.send((exam := new_exam(service.folder)).images)
    queues = jobs.client(service.store.engine)
    waiting = eventually(lambda: queues.list_queued_workflows(queue_name="inference"))
    queues.delete_workflows([job.workflow_id for job in waiting])
    began = time.monotonic()
    service.launch("inference")
    assert_assessed_once(service, exam)
    return {"s to recover": time.monotonic() - began}


def wrong_clock(folder):
    """The clock of a service of its own, on SQLite, is a year ahead, and is put right in mid-exam."""
    folder.mkdir()
    offset = folder / "offset"

    def set_clock(ahead):
        (folder / "next").write_text(str(ahead.total_seconds()))
        (folder / "next").replace(offset)

    def last_sweep():
        with service.store.read() as session:
            return session.get(Retention, 1).counted_at

    set_clock(timedelta(0))
    with Service(
        folder, env={"PYTHONPATH": WITH_INJECTED, "INJECTED_CLOCK": str(offset)}, quiet_s=10
    ) as service:
        service.send((earlier := new_exam(folder)).images)
        assert_assessed_once(service, earlier)
        before = last_sweep()
        set_clock(timedelta(days=365))
        eventually(lambda: last_sweep() > before + timedelta(days=364))
        service.send((exam := new_exam(folder)).t2 + exam.dwi[:-3])  # so it waits for `quiet_s`
        set_clock(timedelta(0))
        began = time.monotonic()
        assert service.study(exam.uid)["state"] == "assessed"
        assert len(list(_folder(service, earlier).glob("*.dcm"))) == len(earlier.images)
        return {"s to verdict": time.monotonic() - began}


def _folder(service, exam):
    with service.store.read() as session:
        return service.store.files.folder(session.scalar(select(Study.key).filter_by(study_uid=exam.uid)))


def _overwrite_part(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 3 // 4)
        file.write(b"U" * 1024)
