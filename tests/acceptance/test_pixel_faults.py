"""Each spoiled series of a real exam gets its right answer: in over C-STORE, out over REST."""

from io import BytesIO

import pydicom
import pytest
from PIL import Image
from pydicom.uid import generate_uid

T2, DWI = 4, 6
# By folder: the series at fault, the first reason, and the first step.
FAULTS = {
    "dwi-noise": (DWI, "dwi_noise", "more_averages"),
    "dwi-coil-off": (DWI, "dwi_coil", "check_coils"),
    "dwi-ghosts": (DWI, "dwi_ghosts", "phase_oversampling"),
    "dwi-fat": (DWI, "dwi_fat", "fat_suppression"),
    "dwi-staggered": (DWI, "dwi_stagger", "keep_still"),
    "dwi-black-slice": (DWI, "dwi_dropped_slice", "keep_still"),
    "dwi-coarse": (DWI, "dwi_resolution", "finer_resolution"),
    "high-b-noise": (DWI, "dwi_noise", "more_averages"),
    "high-b-void": (DWI, "dwi_void", "keep_still"),
    "high-b-shifted": (DWI, "dwi_misregistration", "keep_still"),
    "t2-motion": (T2, "t2_motion", "keep_still"),
}


def send_exam(service, folders):
    """Send series as a study of their own, and give its UID."""
    study_uid = generate_uid()
    images = [pydicom.dcmread(path) for folder in folders for path in sorted(folder.glob("*.dcm"))]
    for image in images:
        image.StudyInstanceUID, image.PatientID = study_uid, study_uid[-16:]
        image.SeriesInstanceUID = generate_uid(entropy_srcs=[study_uid, image.SeriesInstanceUID])
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = generate_uid()
    service.send(images, "PIXEL_FAULTS")
    return study_uid


@pytest.fixture(scope="module")
def studies(service, data):
    """The document of the exam with each fault, and under None that of the exam as it was."""
    sound = {number: next((data / "exams" / "ProstateX-0000").glob(f"{number:02}-*")) for number in (T2, DWI)}
    exams = {name: sound | {number: data / "faults" / name} for name, (number, *_) in FAULTS.items()}
    uids = {name: send_exam(service, each.values()) for name, each in (exams | {None: sound}).items()}
    return {name: service.study(uid) for name, uid in uids.items()}


def test_the_unaltered_exam_is_accepted(studies):
    study = studies[None]
    assert (study["recommendation"], study["at_fault"]) == ("accept", [])


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gets_a_rescan_of_its_series_for_its_reason(service, studies, name):
    number, reason, step = FAULTS[name]
    study = studies[name]
    (scan,) = study["t2_checks" if number == T2 else "assessments"]
    assert study["recommendation"] == "rescan"
    assert [each["series_number"] for each in study["at_fault"]] == [number]
    assert scan["reasons"][0]["code"] == scan["checks"][0]["code"] == reason
    assert study["advice"][0]["code"] == step
    assert f"series {number}" in study["advice"][0]["text"]
    assert not {"reshim", "empty_rectum"} & {note["code"] for note in study["advice"]}
    if number == DWI:
        assert scan["checks"][0]["place"]["image"] != "b=50" or not name.startswith("high-b")
        picture = service.http.get(f"/api/v1/assessments/{scan['id']}/overlay.png")
        assert Image.open(BytesIO(picture.content)).format == "PNG"
