"""An assessment as objects for PACS: a Secondary Capture of each picture, and a Structured Report."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from io import BytesIO
from typing import Any

import numpy as np
from highdicom import sr
from highdicom.sc import SCImage
from PIL import Image
from pydicom import Dataset, dcmread
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from prostate_qc.dicom.findings import CONTAINS, own_code, report_items
from prostate_qc.dicom.header import MANUFACTURER
from prostate_qc.dicom.series import series_name
from prostate_qc.results import AssessmentDocument, StudyDocument

MAX_DESCRIPTION = 64  # PS3.5, LO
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
    pictures: Mapping[str, bytes],
    keywords: Mapping[str, str],
    *,
    validated: bool,
) -> dict[str, Dataset]:
    """Make an object of each PNG in `pictures`, under its name, and the `report`.

    `source` is an image of the attempt, and `keywords` names each check's finding in DICOM's own words. The
    UIDs follow from the assessment, so a retry is a resend.
    """
    image = _identity(source)
    caveat = "For research use, not a medical device. " + (
        "The site has validated this scanner." if validated else "The site has not validated this scanner."
    )
    objects = {}
    for number, (name, png) in enumerate(pictures.items(), 1):
        instance = _series(study, assessment, PICTURE_SERIES, "picture") | _instance(assessment, name, number)
        objects[name] = _picture(image, png, caveat, instance)
    instance = _series(study, assessment, REPORT_SERIES, "report") | _instance(assessment, "report", 1)
    objects["report"] = _report(image, report_items(study, assessment, keywords), caveat, instance)
    for each in objects.values():
        each.SpecificCharacterSet = UTF_8
        for keyword in (*_MAY_BE_EMPTY, "IssuerOfPatientID", "StudyDescription"):
            if keyword in image:
                each[keyword] = image[keyword]
    return objects


def _identity(source: bytes) -> Dataset:
    """Decode what PACS files the results by. A value that cannot be is left empty."""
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
    """Leave out the patient for now: highdicom refuses malformed dates and names that PACS matches on."""
    blank = Dataset()
    for keyword in (*_UIDS, *_MAY_BE_EMPTY):
        setattr(blank, keyword, image.get(keyword) if keyword in _UIDS else "")
    return blank


def _series(study: StudyDocument, assessment: AssessmentDocument, number: int, what: str) -> dict[str, Any]:
    """A list of series is all that some readers see, so the description carries the exam's verdict."""
    verdict = (study.recommendation or "open").replace("_", " ")
    description = f"DWI QC {what}, exam: {verdict}, {series_name(assessment.dwi_series_number)} (research)"
    return {
        "series_instance_uid": generate_uid(entropy_srcs=[assessment.id, what, "series"]),
        "series_number": number,
        "series_description": description[:MAX_DESCRIPTION],
        "manufacturer": MANUFACTURER,
        "software_versions": version("prostate-qc"),
    }


def _instance(assessment: AssessmentDocument, name: str, number: int) -> dict[str, Any]:
    uid = generate_uid(entropy_srcs=[assessment.id, name, "instance"])
    return {"sop_instance_uid": uid, "instance_number": number}


def _picture(image: Dataset, png: bytes, caveat: str, instance: dict[str, Any]) -> Dataset:
    picture = SCImage(
        pixel_array=np.asarray(Image.open(BytesIO(png)).convert("RGB")),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        study_instance_uid=image.StudyInstanceUID,
        **instance,
    )
    picture.BodyPartExamined = "PROSTATE"
    picture.BurnedInAnnotation = "NO"  # nothing in it identifies the patient
    picture.ImageComments = caveat
    return picture


def _report(
    image: Dataset, items: Iterable[sr.ContentItem], caveat: str, instance: dict[str, Any]
) -> Dataset:
    root = sr.ContainerContentItem(
        own_code("report", "Prostate MR quality report"), is_content_continuous=False
    )
    source = sr.ImageContentItem(
        codes.DCM.SourceOfMeasurement, image.SOPClassUID, image.SOPInstanceUID, relationship_type=CONTAINS
    )
    root.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(codes.DCM.Comment, caveat, CONTAINS), *items, source]
    )
    return sr.ComprehensiveSR(evidence=[_blank(image)], content=root, is_complete=True, **instance)
