import subprocess
from io import BytesIO

import pytest
from PIL import Image
from pydicom import dcmread
from pydicom.sr.codedict import codes

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.dicom.findings import finding_code
from prostate_qc.dicom.mr_writer import save
from prostate_qc.dicom.parse import read_header
from prostate_qc.dicom.report import result_objects
from prostate_qc.results import CheckResult
from tests.harness.series import EXAM, Study, dwi, encoded, t2
from tests.harness.system import require
from tests.unit.assess.verdicts import concluded, of_dwi, of_t2

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
KEYWORDS = {code: check.dicom_code for code, check in catalogue().items()}
QUALITY_FINDING = codes.DCM.QualityFinding.value
WARPED = concluded(of_dwi(7.8123456789012345678, bulk=None))


def results(document=WARPED, *, validated=False, **attributes):
    Image.new("RGB", (31, 17), "red").save(png := BytesIO(), "PNG")
    source, pictures = encoded(dwi(**attributes)[0]), {"picture": png.getvalue()}
    made = result_objects(source, document, document.assessments[0], pictures, KEYWORDS, validated=validated)
    return [dcmread(BytesIO(encoded(each))) for each in made.values()]


def named(container, concept):
    """The values of the items with this concept, at any depth."""
    found = []
    for item in container.ContentSequence:
        name = item.ConceptNameCodeSequence[0]
        if concept == (name.get("CodeValue") or name.LongCodeValue):
            code, number = item.get("ConceptCodeSequence"), item.get("MeasuredValueSequence")
            found += [
                code[0].CodeValue if code else number[0].NumericValue if number else item.get("UID", item)
            ]
        found += named(item, concept) if "ContentSequence" in item else []
    return found


def assert_valid(path):
    run = subprocess.run([require("dciodvfy"), path], capture_output=True, text=True, errors="replace")
    assert run.stderr and "Error" not in run.stderr, run.stderr


def test_every_check_is_reported_with_a_finding_of_dicoms_own(tmp_path):
    checks = [
        CheckResult(
            code=code, label=each.label, unit=each.unit, status="fail", value=1.5, limit=1, text="Bad."
        )
        for code, each in catalogue().items()
    ]
    failing = WARPED.assessments[0].model_copy(update={"checks": checks})
    _, report = results(WARPED.model_copy(update={"assessments": [failing]}))
    _, of_dwi = named(report, codes.DCM.ImagingSeriesQuality.value)
    assert all(named(of_dwi, code) == ["fail", 1.5] for code in catalogue())
    assert named(of_dwi, QUALITY_FINDING) == [finding_code(each).value for each in KEYWORDS.values()]
    assert_valid(path := save([report], tmp_path)[0])
    assert subprocess.run([require("dsrdump"), path], capture_output=True).returncode == 0


def test_a_dwi_beside_a_ruined_t2_does_not_read_as_a_good_exam():
    document = concluded(of_dwi(is_t2_fit=False), t2s=[of_t2("t2_cuts_gland", "fail")])
    picture, report = results(document)
    assert all("exam: rescan" in each.SeriesDescription for each in (picture, report))
    assert named(report, "study") == ["rescan"] and named(report, "recommendation") == ["review"]
    assert named(report, codes.DCM.Finding.value)[0].TextValue.startswith("T2, series 1: ")
    (exam,) = named(report, codes.DCM.ImagingStudyQuality.value)
    assert named(exam, codes.DCM.QualityAssessment.value) == [
        codes.DCM.UnusableQualityRendersImageUnusable.value
    ]
    assert named(exam, "at_fault") == [document.t2_checks[0].series_uid]
    assert named(exam, "pq_t2_thickness") == [codes.SCT.Yes.value]
    of_t2_, of_dwi_ = named(report, codes.DCM.ImagingSeriesQuality.value)
    assert named(of_t2_, QUALITY_FINDING) == [codes.DCM.AnatomyCoverageIncomplete.value]
    assert named(of_dwi_, QUALITY_FINDING) == [] and named(of_dwi_, "warp") == ["not_judged"]


def test_a_marginal_warp_is_not_called_severe():
    _, report = results(concluded(of_dwi(4.0)))
    assert set(named(report, QUALITY_FINDING)) == {codes.DCM.DistortionArtifactInTheAreaOfInterest.value}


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
        assert_valid(path)


def test_a_malformed_date_does_not_keep_a_result_from_pacs():
    assert results(PatientBirthDate="***", StudyDate="2026.03.04")[1].StudyDate == "2026.03.04"


def test_the_report_holds_the_verdict_the_figures_and_the_caveats():
    picture, report = results()
    assert [named(report, each) for each in ("recommendation", "local_p95")] == [["rescan"], [7.81]]
    assert picture.pixel_array[0, 0].tolist() == [255, 0, 0]
    for text in (picture.ImageComments, report.ContentSequence[0].TextValue):
        assert "research use" in text and "has not validated" in text
    assert "has validated" in results(validated=True)[0].ImageComments


def test_a_retry_is_a_resend_and_our_objects_are_known_when_they_return():
    first, again = results(), results()
    assert [each.SOPInstanceUID for each in first] == [each.SOPInstanceUID for each in again]
    assert all(read_header(encoded(each)).own for each in first) and not Study(t2()).headers[0].own
