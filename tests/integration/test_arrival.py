"""However an exam arrives, it ends as `assess` would judge the same files."""

import json
import time
from itertools import pairwise

import pydicom
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, SecondaryCaptureImageStorage, generate_uid
from pynetdicom import AE

from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.plan.attempts import plan_study
from prostate_qc.simulation.phantom_exam import PhantomExam
from tests.harness.exams import new_exam


@pytest.fixture
def exam(tmp_path):
    return new_exam(tmp_path)


@pytest.fixture(scope="module")
def offline(service, tmp_path_factory):
    run = service.command("assess", str(new_exam(tmp_path_factory.mktemp("offline")).folder), "--json")
    (study,) = json.loads(run.stdout)
    return study


def essence(study):
    """The document, less what tells one copy of the exam from another and the last digits of each figure."""
    particular = {"study_instance_uid", "patient_id", "scanner", "scanners", "revision", "last_received_at"}
    particular |= {"id", "deciding_assessment_id"}
    return json.loads(
        json.dumps(study),
        object_hook=lambda fields: {name: fields[name] for name in fields.keys() - particular},
        parse_float=lambda text: pytest.approx(float(text), abs=0.02),
    )


def history(service, exam):
    return service.http.get(f"/api/v1/studies/{exam.uid}/history").json()


def changed(paths, **attributes):
    images = list(map(pydicom.dcmread, paths))
    for image in images:
        image.update(attributes)
    return images


@settings(
    max_examples=4, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    order=st.permutations(range(66)),
    cuts=st.sets(st.integers(1, 65), max_size=5),
    resent=st.lists(st.integers(0, 65), max_size=3),
    pause_s=st.sampled_from([0, 0.2]),
)
def test_any_order_and_any_split_end_as_assess_does(service, offline, tmp_path, order, cuts, resent, pause_s):
    exam = new_exam(tmp_path)
    bounds = [0, *sorted(cuts), len(exam.images)]
    for start, stop in pairwise(bounds):
        service.send([exam.images[index] for index in [*order[start:stop], *resent]])
        time.sleep(pause_s)
    assert essence(service.study(exam.uid)) == essence(offline)


def test_one_association_per_image_from_two_scanners_in_turn(service, offline, tmp_path):
    exams = {"MR1": new_exam(tmp_path), "MR2": new_exam(tmp_path)}
    for title, exam in exams.items():
        service.send(exam.images[:-8], title)
    for index in range(-8, 0):
        for title, exam in exams.items():
            service.send([exam.images[index]], title)
    for title, exam in exams.items():
        study = service.study(exam.uid)
        assert (study["scanner"], essence(study)) == (title, essence(offline))


def test_a_waiting_study_says_for_what(service, tmp_path):
    for awaited, sent in (("dwi", "t2"), ("t2", "dwi")):
        exam = new_exam(tmp_path)
        service.send(getattr(exam, sent))
        study = service.study_when(exam.uid, lambda study: study["state"] != "receiving")
        assert (study["state"], study["recommendation"]) == (f"waiting_for_{awaited}", None)
        assert awaited.upper() in study["reasons"][0]["text"]


def test_a_resend_changes_nothing_even_in_another_encoding(service, exam):
    service.send(exam.images)
    before = service.study(exam.uid)
    service.send(exam.images[::5], implicit=True)
    assert service.study(exam.uid, wait=0) == before


def test_a_reused_sop_uid_overwrites_nothing(service, offline, exam):
    service.send(exam.t2)
    blank = changed(exam.t2, PixelData=bytes(len(pydicom.dcmread(exam.t2[0]).PixelData)))
    service.send(blank + changed(exam.dwi, SOPInstanceUID=blank[0].SOPInstanceUID))
    assert essence(service.study(exam.uid)) == essence(offline)


def test_a_hole_is_not_accepted_and_the_late_slice_supersedes_that(service, offline, exam):
    console = AE("MR1")
    console.add_requested_context(MRImageStorage, ExplicitVRLittleEndian)
    late = exam.dwi[11]
    service.send([path for path in exam.images if path != late])
    association = console.associate("127.0.0.1", service.dicom_port)  # it stays open across the pause
    partial = service.study(exam.uid)
    assert partial["recommendation"] in ("review", "rescan", "cannot_assess")

    assert association.send_c_store(late).Status == 0
    whole = service.study(exam.uid, after=partial["revision"])
    association.release()
    assert essence(whole) == essence(offline)
    old, new = history(service, exam)
    assert (old["assessment"], new["assessment"]) == (partial["assessments"][0], whole["assessments"][0])
    assert (bool(old["superseded_at"]), new["superseded_at"]) == (True, None)


def test_a_nearer_t2_supersedes_the_result(service, exam):
    service.send(changed(exam.t2, AcquisitionDate="20000101", SeriesInstanceUID=generate_uid()) + exam.dwi)
    (first,) = service.study(exam.uid)["assessments"]
    service.send(exam.t2)
    (second,) = service.study(exam.uid)["assessments"]
    assert first["t2_series_uid"] != second["t2_series_uid"] == pydicom.dcmread(exam.t2[0]).SeriesInstanceUID
    assert [past["assessment"]["id"] for past in history(service, exam)] == [first["id"], second["id"]]


def test_patients_under_one_study_uid_are_never_mixed(service, tmp_path):
    one = new_exam(tmp_path)
    other = new_exam(tmp_path, uid=one.uid)
    service.send(one.t2 + other.dwi)
    assert service.http.get(f"/api/v1/studies/{one.uid}").status_code == 409
    for exam, state in ((one, "waiting_for_dwi"), (other, "waiting_for_t2")):
        study = service.study_when(
            one.uid, lambda study: study["state"] != "receiving", patient_id=exam.patient_id
        )
        assert (study["state"], len(study["series"])) == (state, 1)


def test_another_body_part_is_ignored_until_someone_asks(service, offline, exam):
    service.send(changed(exam.images, BodyPartExamined="BRAIN"))
    assert (service.study(exam.uid)["state"], history(service, exam)) == ("ignored", [])
    assert service.http.post(f"/api/v1/studies/{exam.uid}/assess-anyway").status_code == 202
    assert service.study(exam.uid)["recommendation"] == offline["recommendation"]


def test_a_later_series_reverses_ignored(service, offline, exam):
    service.send(
        changed(exam.t2[:1], SOPClassUID=SecondaryCaptureImageStorage, SeriesInstanceUID=generate_uid())
    )
    assert service.study(exam.uid)["state"] == "ignored"
    service.send(exam.images)
    assert service.study(exam.uid)["recommendation"] == offline["recommendation"]


def test_an_image_cut_short_is_kept_with_a_reason_until_it_comes_intact(service, offline, exam):
    damaged = pydicom.dcmread(exam.dwi[10])
    damaged.PixelData = damaged.PixelData[:1000]
    service.send([damaged, *(path for path in exam.images if path != exam.dwi[10])])
    study = service.study(exam.uid)
    assert study["recommendation"] != "accept"
    assert "unreadable_image" in [note["code"] for series in study["series"] for note in series["notes"]]
    service.send([exam.dwi[10]])
    assert essence(service.study(exam.uid)) == essence(offline)


def test_a_pelvis_without_a_gland_cannot_be_assessed(service):
    exam = PhantomExam(gland_ml=0)
    service.send(exam.t2() + exam.dwi())
    study = service.study(exam.study_uid)
    assert (study["recommendation"], study["assessments"][0]["reasons"][0]["code"]) == (
        "cannot_assess",
        "no_gland",
    )


def test_every_vendors_series_reads_the_same_after_an_implicit_c_store(service, data):
    """The same as from its folder, which test_commands.py holds to expected.json."""
    uids = {folder: generate_uid() for folder in sorted(data.glob("vendors/*/"))}
    for folder, uid in uids.items():
        images = changed(files_under(folder), StudyInstanceUID=uid)
        for image in images:
            if image.file_meta.TransferSyntaxUID.is_compressed:  # implicit VR cannot carry compressed pixels
                image.decompress(generate_instance_uid=False)
        assert "-> Little Endian Implicit" in service.send(images, implicit=True).stdout
    assert len(uids) >= 23
    for folder, uid in uids.items():
        (headers,) = read_folder(files_under(folder)).studies
        study = service.study_when(uid, lambda study: study["state"] != "receiving")
        assert study["series"] == [series.model_dump() for series in plan_study(headers).series], folder.name


def test_compressed_objects_are_taken_as_they_are(service, data):
    proposals = {"jpeg2000": "-xv", "jpeg_lossless": "-xs", "jpegls": "-xt", "rle": "-xr"}
    for name, proposal in proposals.items():
        images = changed(
            files_under(data / "vendors" / f"compressed_{name}_anat"), StudyInstanceUID=generate_uid()
        )
        service.send(images, options=[proposal])
        study = service.study_when(images[0].StudyInstanceUID, lambda study: study["state"] != "receiving")
        assert [series["slices"] for series in study["series"]] == [len(images)]
