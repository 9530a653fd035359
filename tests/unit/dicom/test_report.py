import subprocess
from io import BytesIO

import pytest
from PIL import Image
from pydicom import dcmread

from prostate_qc.assess.study import Outcome, study_document
from prostate_qc.dicom.mr_writer import save
from prostate_qc.dicom.parse import read_header
from prostate_qc.dicom.report import result_objects
from prostate_qc.results import AttemptState, Displacement, DwiVerdict, Note
from tests.harness.series import EXAM, Study, dwi, encoded, t2
from tests.harness.system import require

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
FINDING = DwiVerdict(
    recommendation="rescan",
    reasons=[Note(code="severe_distortion", text="The gland is warped by 7.8 mm.")],
    displacement=Displacement(local_p95_mm=7.8123456789012345678),
    model_version="abc",
)


def results(*, validated=False, **attributes):
    study = Study(t2(**attributes), dwi(**attributes))
    outcomes = {study.attempt.key: Outcome("a1", AttemptState.ASSESSED, FINDING)}
    document = study_document(study.plan, outcomes, scanner="MR1", revision=1)
    Image.new("RGB", (31, 17), "red").save(png := BytesIO(), "PNG")
    source = study.files[study.attempt.source_key]
    made = result_objects(source, document, document.assessments[0], png.getvalue(), validated=validated)
    return [dcmread(BytesIO(encoded(each))) for each in made]


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"SpecificCharacterSet": "ISO_IR 144", "PatientName": "ФАНТОМ^А"},
        dict.fromkeys(["PatientName", "PatientSex", "PatientBirthDate", "StudyID", "StudyDate", "StudyTime"]),
    ],
)
def test_both_objects_are_valid_and_join_the_study(attributes, tmp_path):
    objects = results(**attributes)
    assert [each.Modality for each in objects] == ["OT", "SR"]
    for each, path in zip(objects, save(objects, tmp_path), strict=True):
        assert (each.StudyInstanceUID, each.PatientID) == (EXAM.study_uid, EXAM.patient_id)
        assert each.PatientName == (attributes.get("PatientName", EXAM.patient_name) or "")
        run = subprocess.run([require("dciodvfy"), path], capture_output=True, text=True, errors="replace")
        assert run.stderr and "Error" not in run.stderr, run.stderr


def test_a_malformed_date_does_not_keep_a_result_from_pacs():
    assert results(PatientBirthDate="***", StudyDate="2026.03.04")[1].StudyDate == "2026.03.04"


def test_the_report_holds_the_verdict_the_figures_and_the_caveats():
    picture, report = results()
    items = {each.ConceptNameCodeSequence[0].CodeValue: each for each in report.ContentSequence}
    assert items["recommendation"].ConceptCodeSequence[0].CodeValue == "rescan"
    assert items["local_p95"].MeasuredValueSequence[0].NumericValue == 7.81 and "bulk_shift" not in items
    assert picture.pixel_array[0, 0].tolist() == [255, 0, 0]
    for text in (picture.ImageComments, report.ContentSequence[0].TextValue):
        assert "research use" in text and "has not validated" in text
    assert "has validated" in results(validated=True)[0].ImageComments


def test_a_retry_is_a_resend_and_our_objects_are_known_when_they_return():
    first, again = results(), results()
    assert [each.SOPInstanceUID for each in first] == [each.SOPInstanceUID for each in again]
    assert all(read_header(encoded(each)).own for each in first) and not Study(t2()).headers[0].own
