"""An assessment as objects for PACS: a Secondary Capture of the picture, and a Structured Report."""

from collections.abc import Iterator
from importlib.metadata import version
from io import BytesIO
from typing import Any

import numpy as np
from highdicom import sr
from highdicom.sc import SCImage
from PIL import Image
from pydicom import Dataset, dcmread
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from prostate_qc.dicom.header import MANUFACTURER
from prostate_qc.dicom.series import series_name
from prostate_qc.imaging.pictures import VERDICT_WORDS
from prostate_qc.results import AssessmentDocument, StudyDocument

SCHEME = "99PROSTATEQC"
PICTURE_SERIES, REPORT_SERIES = 9901, 9902
UTF_8 = "ISO_IR 192"

# Type 2 attributes that highdicom reads from the source, and that de-identifiers remove.
_MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)
_UIDS = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")


def result_objects(
    source: bytes,
    study: StudyDocument,
    assessment: AssessmentDocument,
    picture_png: bytes | None,
    *,
    validated: bool,
) -> list[Dataset]:
    """`source` is an image of the attempt. The UIDs follow from the assessment, so a retry is a resend."""
    image = _identity(source)
    caveat = "For research use, not a medical device. " + (
        "The site has validated this scanner." if validated else "The site has not validated this scanner."
    )
    objects = [_report(image, study, assessment, caveat)]
    if picture_png:
        objects.insert(0, _picture(image, assessment, picture_png, caveat))
    for each in objects:
        each.SpecificCharacterSet = UTF_8
        for keyword in (*_MAY_BE_EMPTY, "IssuerOfPatientID", "StudyDescription"):
            if keyword in image:
                each[keyword] = image[keyword]
    return objects


def _identity(source: bytes) -> Dataset:
    """What PACS files the results by, decoded. A value that cannot be is left empty."""
    keywords = (*_UIDS, *_MAY_BE_EMPTY, "IssuerOfPatientID", "StudyDescription")
    original = dcmread(BytesIO(source), force=True, stop_before_pixels=True, specific_tags=list(keywords))
    image = Dataset()
    for keyword in keywords:
        if keyword in original or keyword in _MAY_BE_EMPTY:
            value = original.get(keyword)
            setattr(image, keyword, str(value) if keyword == "PatientName" and value else value or "")
    if image.PatientSex not in ("M", "F", "O"):
        image.PatientSex = ""
    return image


def _blank(image: Dataset) -> Dataset:
    """highdicom refuses the malformed dates and names that PACS matches on, so those are put in later."""
    blank = Dataset()
    for keyword in (*_UIDS, *_MAY_BE_EMPTY):
        setattr(blank, keyword, image.get(keyword) if keyword in _UIDS else "")
    return blank


def _instance(assessment: AssessmentDocument, series_number: int, what: str) -> dict[str, Any]:
    return {
        "series_instance_uid": generate_uid(entropy_srcs=[assessment.id, what, "series"]),
        "sop_instance_uid": generate_uid(entropy_srcs=[assessment.id, what, "instance"]),
        "series_number": series_number,
        "instance_number": 1,
        "series_description": f"DWI QC {what}, {series_name(assessment.dwi_series_number)} (research)",
        "manufacturer": MANUFACTURER,
        "software_versions": version("prostate-qc"),
    }


def _picture(image: Dataset, assessment: AssessmentDocument, png: bytes, caveat: str) -> Dataset:
    picture = SCImage(
        pixel_array=np.asarray(Image.open(BytesIO(png)).convert("RGB")),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        study_instance_uid=image.StudyInstanceUID,
        **_instance(assessment, PICTURE_SERIES, "picture"),
    )
    picture.BodyPartExamined = "PROSTATE"
    picture.BurnedInAnnotation = "NO"  # nothing in it identifies the patient
    picture.ImageComments = caveat
    return picture


def _report(image: Dataset, study: StudyDocument, assessment: AssessmentDocument, caveat: str) -> Dataset:
    root = sr.ContainerContentItem(
        _code("report", "Prostate DWI distortion report"), is_content_continuous=False
    )
    root.ContentSequence = sr.ContentSequence(list(_items(image, study, assessment, caveat)))
    return sr.ComprehensiveSR(
        evidence=[_blank(image)],
        content=root,
        is_complete=True,
        **_instance(assessment, REPORT_SERIES, "report"),
    )


def _items(
    image: Dataset, study: StudyDocument, assessment: AssessmentDocument, caveat: str
) -> Iterator[sr.ContentItem]:
    contains = sr.RelationshipTypeValues.CONTAINS
    yield sr.TextContentItem(codes.DCM.Comment, caveat, contains)
    for name, meaning, verdict in [
        ("recommendation", "Recommendation for this series", assessment.recommendation),
        ("study", "Recommendation for the study so far", study.recommendation),
    ]:
        if verdict:
            yield sr.CodeContentItem(
                _code(name, meaning), _code(verdict.value, VERDICT_WORDS[verdict]), contains
            )
    for concept, notes in [
        (codes.DCM.Finding, assessment.reasons),
        (codes.DCM.Recommendation, assessment.advice),
        (_code("comparison", "Comparison of attempts"), study.comparison),
        (_code("protocol", "Protocol note"), assessment.protocol),
    ]:
        yield from (sr.TextContentItem(concept, note.text, contains) for note in notes)
    warp, mm, ratio = assessment.displacement, codes.UCUM.Millimeter, codes.UCUM.NoUnits
    for name, meaning, value, unit in [
        ("local_p95", "Local warp, 95th percentile", warp.local_p95_mm, mm),
        ("posterior_p95", "Posterior warp, 95th percentile", warp.posterior_p95_mm, mm),
        ("bulk_shift", "Bulk shift", warp.bulk_shift_mm, mm),
        ("segmentation", "Segmentation factor", assessment.segmentation_factor, ratio),
        ("registration", "Registration factor", assessment.registration_factor_mm, mm),
        ("probability", "Rescan probability", assessment.rescan_probability, ratio),
    ]:
        if value is not None:
            yield sr.NumContentItem(_code(name, meaning), round(value, 2), unit, relationship_type=contains)
    if assessment.model_version:
        yield sr.TextContentItem(codes.DCM.AlgorithmVersion, assessment.model_version, contains)
    for name, meaning, uid in [
        ("t2_series", "T2 series", assessment.t2_series_uid),
        ("dwi_series", "DWI series", assessment.dwi_series_uid),
    ]:
        if uid:
            yield sr.UIDRefContentItem(_code(name, meaning), uid, contains)
    yield sr.ImageContentItem(
        codes.DCM.SourceOfMeasurement, image.SOPClassUID, image.SOPInstanceUID, relationship_type=contains
    )


def _code(value: str, meaning: str) -> Code:
    return Code(value, SCHEME, meaning)
