"""What is deleted, when, and what stays."""

import os
from datetime import timedelta
from uuid import uuid4

import pydicom
import pytest
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid
from sqlalchemy import select, update
from typer.testing import CliRunner

from prostate_qc.cli.main import app as cli
from prostate_qc.pipeline.jobs.requests import request_embedding
from prostate_qc.settings import Settings
from prostate_qc.store.access.audit import AuditEntry
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.folder.leftovers import delete_leftovers
from prostate_qc.store.tables import Assessment, Study
from prostate_qc.store.upkeep import retention
from prostate_qc.store.upkeep.retention import PixelAge, Retention
from tests.harness.exams import new_exam
from tests.harness.system import eventually
from tests.harness.web import add_study, attempt, migrated_store

DAY_S = 86400


def make_older(store, uid, calendar_days, running_days):
    """As if the study had come so long ago. Returns its folder."""
    retention.count_running_time(store, 0)
    with store.write() as session:
        study = session.scalars(select(Study).filter_by(study_uid=uid)).one()
        study.last_received_at = now() - timedelta(calendar_days)
        since_s = session.get(Retention, 1).running_s - running_days * DAY_S
        session.execute(update(PixelAge).filter_by(study_id=study.id).values(since_s=since_s))
    return store.files.folder(study.key)


def aged(service, exam, days):
    """Run retention as if the exam had come so long ago, and return the kinds of file that are left."""
    folder = make_older(service.store, exam.uid, days, days)
    retention.delete_old_pixels(service.store)
    return {path.suffix for path in folder.glob("*")}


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
    left = aged(service, exam, days=31)
    assert ".dcm" not in left and left >= {".t2", ".gland", ".pair", ".maps"}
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


def stored_image(store, calendar_days, running_days):
    study = add_study(store, attempt("accept", 1))
    folder = make_older(store, study.study_instance_uid, calendar_days, running_days)
    (image := store.files.make_folder(folder.name) / "image.dcm").touch()
    return image


@pytest.fixture(params=["sqlite", "postgresql"])
def either(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    yield (store := migrated_store(tmp_path / "data", database_url=url))
    store.engine.dispose()


def test_a_clock_that_jumps_a_year_deletes_nothing(either):
    image = stored_image(either, calendar_days=365, running_days=29)

    def sweep(clock_s, measured_s):
        with either.write() as session:
            session.get(Retention, 1).counted_at = now() - timedelta(seconds=clock_s)
        retention.count_running_time(either, measured_s)
        return retention.delete_old_pixels(either)

    assert sweep(365 * DAY_S, measured_s=60) == 0
    assert sweep(0, measured_s=2 * DAY_S) == 0  # another replica has counted that time already
    assert (sweep(2 * DAY_S, measured_s=2 * DAY_S), image.exists()) == (1, False)


def test_only_a_deliberate_step_shortens_retention(store, caplog):
    folder = store.settings.data_dir
    retention.record_settings(Store(Settings(data_dir=folder, retention_days=400)))
    old, young = stored_image(store, 100, 100), stored_image(store, 20, 20)
    retention.record_settings(store)
    assert "400 stays in force" in caplog.text
    assert retention.delete_old_pixels(store) == 0

    def run(*options, answer=None):
        return (
            CliRunner().invoke(cli, ["retention", *options, "--data-dir", str(folder)], input=answer).output
        )

    assert "400 days" in run()
    assert "1 study" in run("--apply", answer="n\n") and old.exists()
    run("--apply", answer="y\n")
    assert (old.exists(), young.exists()) == (False, True)
    with store.read() as session:
        assert retention.in_force(session, store.settings).retention_days == 30
        assert set(session.scalars(select(AuditEntry.action))) == {"set_retention", "deleted_pixels"}


def test_a_file_servers_own_folders_stop_nothing(store, caplog):
    caplog.set_level("INFO", "prostate_qc")
    images = [stored_image(store, 31, 31) for _ in range(2)]
    for folder in (images[0].parent, images[0].parents[1], store.files.root, store.files.incoming):
        (folder / "@eaDir" / "thumbnails").mkdir(parents=True)
        os.utime(folder / "@eaDir", (0, 0))
    delete_leftovers(store)
    assert retention.delete_old_pixels(store) == 2
    assert not any(image.parent.exists() for image in images)
    assert caplog.text.count("Deleted a study's pixels") == 2


def test_what_a_crash_left_is_deleted_but_not_the_studies_of_another_database(store):
    def left(*names):
        folder = store.files.make_folder(uuid4().hex)
        for name in names:
            (folder / name).touch()
        os.utime(folder, (0, 0))
        return folder

    unacknowledged = left("first.dcm")
    delete_leftovers(store)
    assert not unacknowledged.exists()
    foreign = [left("1.dcm", "2.dcm"), left("1.dcm")]
    delete_leftovers(store)
    assert all(folder.exists() for folder in foreign)
