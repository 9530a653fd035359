"""`prostate-qc pull` against a real Orthanc that caps its answers."""

import csv
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import pydicom
import pytest
from pydicom.uid import generate_uid
from sqlalchemy import select, update

from prostate_qc.store.pulls import Pull
from prostate_qc.store.tables import Assessment, Scan, Study
from tests.harness import series as make
from tests.harness.exams import encoded, new_exam
from tests.harness.orthanc import orthanc
from tests.harness.system import free_port

CAP = 4
TINY = {"geometry": {"shape": (3, 16, 16)}}
MARCH = ["--from", "2011-03-01", "--to", "2011-03-31"]


def tiny_exam(number, day, description, *, with_dwi=True):
    exam = replace(
        make.EXAM,
        patient_id=f"PULL-{number}",
        accession_number=f"00{number}",
        started_at=datetime(2011, 3, day, 8 + number % 10),
        study_uid=generate_uid(),
    )
    series = [make.t2(exam=exam, **TINY), make.t2(7, exam=exam, SeriesDescription="t1_vibe_dyn", **TINY)]
    series += [make.dwi(exam=exam, **TINY)] * with_dwi
    images = [image for each in series for image in each]
    return make.edited(images, StudyDescription=description, BodyPartExamined=None)


@pytest.fixture(scope="module")
def site(service, tmp_path_factory):
    """PACS holds nine studies of two days, of which the first is a whole phantom exam."""
    folder, port = tmp_path_factory.mktemp("pull"), free_port()
    whole = list(map(pydicom.dcmread, new_exam(folder).images))
    dates = dict.fromkeys(["StudyDate", "SeriesDate", "AcquisitionDate"], "20110309")
    make.edited(whole, AccessionNumber="A1", StudyDescription="MR Prostata", DeviceSerialNumber="P1", **dates)
    exams = [whole, *(tiny_exam(number, 10, "MRI brain") for number in range(1, 6))]
    exams += [tiny_exam(6, 10, "MRI PROSTATE"), tiny_exam(7, 10, "MR pelvis")]
    exams += [tiny_exam(8, 10, "prostate", with_dwi=False)]
    known = {
        "qc": ["PROSTATE_QC", "127.0.0.1", service.dicom_port],
        "gone": ["GONE", "127.0.0.1", free_port()],
    }
    with orthanc(folder, port, LimitFindResults=CAP, DicomModalities=known) as archive:
        for image in (image for exam in exams for image in exam):
            assert archive.post("/instances", content=encoded(image)).is_success

        def pull(*options):
            place = ["--host", "127.0.0.1", "--port", str(port), "--called-ae", "PACS", "--pause-s", "0"]
            run = service.command(
                "pull", *place, "--account", folder / "out.csv", "--keep-free-mb", "0", *options
            )
            with (folder / "out.csv").open(encoding="utf-8-sig") as file:
                run.fates = {row["accession_number"]: row["fate"] for row in csv.DictReader(file)}
            return run

        yield SimpleNamespace(pull=pull, uids=[exam[0].StudyInstanceUID for exam in exams], folder=folder)


def test_a_pull_stops_for_a_wrong_set_up_then_fetches_and_resumes(site, service):
    stopped = site.pull(*MARCH, "--keep-free-mb", str(10**12))
    assert stopped.returncode == 1 and "kept for live exams" in stopped.stderr
    lost = site.pull(*MARCH, "--destination", "GONE")
    assert lost.fates["A1"] == "failed" and "Check that PACS knows GONE" in lost.stdout

    run = site.pull(*MARCH)
    assert run.fates == {"A1": "moved", "006": "moved", "007": "passed over", "008": "incomplete in PACS"}
    assert run.returncode == 1
    study = service.study(site.uids[0])
    assert study["recommendation"] == "accept" and study["scanner"] != "PACS"
    assert [series["role"] for series in service.study(site.uids[6])["series"]] == ["t2", "dwi"]
    with service.store.write() as session:
        row = session.scalars(select(Study).filter_by(study_uid=site.uids[0])).one()
        assert row.pulled and not row.reports_wanted
        assert not any(session.scalars(select(Scan.live).filter_by(study_id=row.id)))
        assert not any(session.scalars(select(Assessment.awaits_pacs).filter_by(study_id=row.id)))
        session.execute(update(Pull).filter_by(study_uid=site.uids[6]).values(done=False, moved=[]))  # killed

    listed = site.folder / "list.csv"
    listed.write_text("Audit 2011;\n\nName;Acc. No\nx;A1\ny;006\nz;007\nw;8\n")
    again = site.pull("--accessions", listed)
    assert again.fates == {"A1": "already here", "006": "moved", "007": "moved", "8": "not found"}
    assert "leading zeros" in again.stdout and service.study(site.uids[0])["revision"] == study["revision"]
