"""The content of the Structured Report: the exam's verdict first, then each scan with all its checks."""

from collections.abc import Iterable, Iterator, Mapping

from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from prostate_qc.imaging.pictures import VERDICT_WORDS
from prostate_qc.results import (
    AssessmentDocument,
    CheckResult,
    CheckStatus,
    Note,
    PiQual,
    Recommendation,
    ScanDocument,
    StudyDocument,
    T2Document,
)

SCHEME = "99PROSTATEQC"
MAX_MEANING = 64  # of a code (PS3.5, LO)
CONTAINS = sr.RelationshipTypeValues.CONTAINS

# DICOM's context group 6044. `cannot_assess` has no code there, and must not borrow one.
_ASSESSMENTS = {
    Recommendation.ACCEPT: codes.DCM.UsableMeetsTheQualityControlStandard,
    Recommendation.REVIEW: codes.DCM.UsableDoesNotMeetTheQualityControlStandard,
    Recommendation.RESCAN: codes.DCM.UnusableQualityRendersImageUnusable,
}
# What the headers alone show, by the code of the reason or the protocol note that says it.
_OF_NOTES = {"low_b_only": "ExpectedBValueIsMissing", "essential_missed": "ProtocolNotFollowed"}
_OF_NOTES |= {"no_t2": "IncompleteStudy", "no_dwi": "IncompleteStudy"}
_UNITS = {"": "1", "×": "1", "°": "deg", "mm²": "mm2", "mm³": "mm3"}  # those that UCUM spells otherwise


def own_code(value: str, meaning: str) -> Code:
    """Make a code of our private scheme."""
    return Code(value, SCHEME, meaning[:MAX_MEANING])


def finding_code(keyword: str) -> Code:
    """Look up a finding in DICOM's context groups for the quality of a prostate MR study and its series."""
    return (codes.cid6314.concepts | codes.cid6315.concepts)[keyword]


def report_items(
    study: StudyDocument, assessment: AssessmentDocument, keywords: Mapping[str, str]
) -> Iterator[sr.ContentItem]:
    """List what the report says of an assessment. `keywords` names each check's finding, by its code."""
    at_fault = {each.series_uid for each in study.at_fault}
    scans = [
        scan
        for scan in study.scans
        if scan.id == assessment.id or _uid(scan) in at_fault | {assessment.t2_series_uid}
    ]
    yield from _verdict("study", "Recommendation for the study so far", study.recommendation)
    yield from _verdict("recommendation", "Recommendation for this series", assessment.recommendation)
    for scan in scans:
        if scan.id != assessment.id and _uid(scan) in at_fault:
            named = (f"{_kind(scan)}, {scan.name}: {note.text}" for note in scan.reasons)
            yield from (sr.TextContentItem(codes.DCM.Finding, text, CONTAINS) for text in named)
    yield from _texts(codes.DCM.Finding, [*assessment.reasons, *study.reasons])
    yield from _texts(codes.DCM.Recommendation, [*study.advice, *assessment.advice])
    yield from _texts(own_code("comparison", "Comparison of attempts"), study.comparison)
    yield from _texts(own_code("protocol", "Protocol note"), assessment.protocol)
    yield from _figures(assessment)
    if exam := list(_exam(study)):
        yield _container(codes.DCM.ImagingStudyQuality, exam)
    for scan in scans:
        yield _container(codes.DCM.ImagingSeriesQuality, _scan(scan, keywords))


def _figures(assessment: AssessmentDocument) -> Iterator[sr.ContentItem]:
    warp = assessment.displacement
    for name, meaning, value, unit in [
        ("local_p95", "Local warp, 95th percentile", warp.local_p95_mm, "mm"),
        ("posterior_p95", "Posterior warp, 95th percentile", warp.posterior_p95_mm, "mm"),
        ("bulk_shift", "Bulk shift", warp.bulk_shift_mm, "mm"),
        ("segmentation", "Segmentation factor", assessment.segmentation_factor, ""),
        ("registration", "Registration factor", assessment.registration_factor_mm, "mm"),
        ("probability", "Rescan probability", assessment.rescan_probability, ""),
    ]:
        yield from _number(own_code(name, meaning), value, unit)
    if assessment.model_version:
        yield sr.TextContentItem(codes.DCM.AlgorithmVersion, assessment.model_version, CONTAINS)
    for name, meaning, uid in [
        ("t2_series", "T2 series", assessment.t2_series_uid),
        ("dwi_series", "DWI series", assessment.dwi_series_uid),
    ]:
        if uid:
            yield sr.UIDRefContentItem(own_code(name, meaning), uid, CONTAINS)


def _exam(study: StudyDocument) -> Iterator[sr.ContentItem]:
    yield from _quality(study.recommendation)
    yield from _findings(_OF_NOTES.get(note.code) for note in study.reasons)
    for each in study.at_fault:
        yield sr.UIDRefContentItem(own_code("at_fault", "Series at fault"), each.series_uid, CONTAINS)
    if study.pi_qual:
        yield _container(own_code("pi_qual", "PI-QUAL v2, estimated automatically"), _pi_qual(study.pi_qual))


def _pi_qual(sheet: PiQual) -> Iterator[sr.ContentItem]:
    for name, meaning, points in [
        ("score", "PI-QUAL score", sheet.score),
        ("t2", "PI-QUAL points of the T2", sheet.t2),
        ("dwi", "PI-QUAL points of the DWI", sheet.dwi),
    ]:
        yield from _number(own_code(f"pi_qual_{name}", meaning), points, "")
    answers = {True: codes.SCT.Yes, False: codes.SCT.No, None: codes.SCT.Undetermined}
    for item in sheet.items:
        yield sr.CodeContentItem(own_code(f"pq_{item.code}", item.text), answers[item.met], CONTAINS)


def _scan(scan: ScanDocument, keywords: Mapping[str, str]) -> Iterator[sr.ContentItem]:
    yield sr.TextContentItem(own_code("scan", "Scan"), f"{_kind(scan)}, {scan.name}", CONTAINS)
    yield sr.UIDRefContentItem(codes.DCM.SeriesInstanceUID, _uid(scan), CONTAINS)
    yield from _quality(scan.recommendation)
    yield from _findings(_OF_NOTES.get(note.code) for note in scan.reasons)
    for check in scan.checks:
        yield _container(own_code("check", "Check"), _check(check, keywords.get(check.code)))


def _check(check: CheckResult, keyword: str | None) -> Iterator[sr.ContentItem]:
    name = own_code(check.code, check.label or check.code)
    status = own_code(check.status.value, check.status.replace("_", " ").capitalize())
    yield sr.CodeContentItem(name, status, CONTAINS)
    yield from _number(name, check.value, check.unit)
    yield from _number(own_code("limit", "Limit"), check.limit, check.unit)
    if check.status in (CheckStatus.MARGINAL, CheckStatus.FAIL):
        is_mild = check.status is CheckStatus.MARGINAL and keyword == "SevereDistortionInTheAreaOfInterest"
        yield from _findings(["DistortionArtifactInTheAreaOfInterest" if is_mild else keyword])
    if check.text and (check.status is not CheckStatus.PASS or check.step):
        yield sr.TextContentItem(codes.DCM.Comment, check.text, CONTAINS)


def _verdict(name: str, meaning: str, verdict: Recommendation | None) -> Iterator[sr.ContentItem]:
    if verdict:
        yield sr.CodeContentItem(
            own_code(name, meaning), own_code(verdict.value, VERDICT_WORDS[verdict]), CONTAINS
        )


def _quality(verdict: Recommendation | None) -> Iterator[sr.ContentItem]:
    yield from _verdict("verdict", "Verdict", verdict)
    if verdict in _ASSESSMENTS:
        yield sr.CodeContentItem(codes.DCM.QualityAssessment, _ASSESSMENTS[verdict], CONTAINS)


def _findings(keywords: Iterable[str | None]) -> Iterator[sr.ContentItem]:
    for keyword in dict.fromkeys(filter(None, keywords)):
        yield sr.CodeContentItem(codes.DCM.QualityFinding, finding_code(keyword), CONTAINS)


def _texts(concept: Code, notes: Iterable[Note]) -> Iterator[sr.ContentItem]:
    for text in dict.fromkeys(note.text for note in notes if note.text):
        yield sr.TextContentItem(concept, text, CONTAINS)


def _number(concept: Code, value: float | None, unit: str) -> Iterator[sr.ContentItem]:
    if value is not None:
        ucum = _UNITS.get(unit, unit if unit in ("mm", "ml", "%", "ms", "s") else f"{{{unit}}}")
        in_ucum = Code(ucum, "UCUM", unit or "no units")
        yield sr.NumContentItem(concept, round(value, 2), in_ucum, relationship_type=CONTAINS)


def _container(concept: Code, items: Iterable[sr.ContentItem]) -> sr.ContentItem:
    container = sr.ContainerContentItem(concept, is_content_continuous=False, relationship_type=CONTAINS)
    container.ContentSequence = sr.ContentSequence(list(items))
    return container


def _uid(scan: ScanDocument) -> str:
    return scan.series_uid if isinstance(scan, T2Document) else scan.dwi_series_uid


def _kind(scan: ScanDocument) -> str:
    return "T2" if isinstance(scan, T2Document) else "DWI"
