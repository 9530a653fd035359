"""Where a study or a scan stands, in the page's words."""

from dataclasses import dataclass, replace

from prostate_qc.assess.exam import Exam, fault_of, gravity
from prostate_qc.imaging.pictures import VERDICT_WORDS, verdict_words
from prostate_qc.results import (
    AttemptState,
    Purpose,
    Recommendation,
    ScanDocument,
    StudyDocument,
    StudyState,
    T2Document,
)

STATE_WORDS = {
    "receiving": "Receiving",
    "waiting_for_t2": "Waiting for T2",
    "waiting_for_dwi": "Waiting for DWI",
    "waiting_for_confirmation": "Check the patient",
    "processing": "Assessing",
    "failed": "Assessment failed",
    "ignored": "Not a prostate exam",
    "assessed": "Recorded, not shown",  # only shadow mode leaves an assessed study without a verdict
}
ENDED = {StudyState.ASSESSED, StudyState.FAILED, StudyState.IGNORED}
IN_PROGRESS = {AttemptState.RECEIVING, AttemptState.PROCESSING}


@dataclass(frozen=True)
class Status:
    """`kind` picks the shape and the colour that go with the words. `detail` says which scan they are of."""

    kind: str
    words: str
    detail: str = ""

    @property
    def is_verdict(self) -> bool:
        return self.kind in VERDICT_WORDS


def has_ended(study: StudyDocument) -> bool:
    """Tell whether nothing is awaited or under way."""
    return study.state in ENDED and not any(scan.state in IN_PROGRESS for scan in study.scans)


def has_failed(study: StudyDocument) -> bool:
    """Tell whether the service broke down on the study or on one of its scans, so that a retry may help."""
    return study.state is StudyState.FAILED or any(scan.state is AttemptState.FAILED for scan in study.scans)


def status_of(item: StudyDocument | ScanDocument) -> Status:
    """Say where it stands. What is in progress shows, since an earlier verdict may not hold."""
    if not isinstance(item, StudyDocument):
        if item.state is AttemptState.ASSESSED and item.recommendation:
            return Status(item.recommendation, verdict_words(item))
        return Status(item.state, STATE_WORDS[item.state])
    state, scan = str(item.state), leading(item)
    faulty = " and ".join(map(title_of, at_fault(item)))
    if item.state in ENDED or item.state is StudyState.WAITING_FOR_DWI:
        state = next((each.state for each in item.scans if each.state in IN_PROGRESS), state)
    if state == StudyState.ASSESSED and item.recommendation:
        if scan and item.recommendation is scan.recommendation is Recommendation.ACCEPT:
            return Status(item.recommendation, verdict_words(scan))
        return Status(item.recommendation, VERDICT_WORDS[item.recommendation], faulty)
    if state != StudyState.WAITING_FOR_DWI or scan is None:
        return Status(state, STATE_WORDS[state])
    if faulty or scan.state is AttemptState.FAILED:
        return replace(status_of(scan), detail=faulty)
    if any(check.step for check in scan.checks):  # a T2 alone is never green, since that means "go on"
        return Status("advice", "Before the DWI", verdict_words(scan))
    return Status(state, STATE_WORDS[state], verdict_words(scan))


def title_of(scan: ScanDocument) -> str:
    """Name a scan as staff know it, such as "High-b DWI, series 9"."""
    kind = "T2" if isinstance(scan, T2Document) else "High-b DWI" if scan.purpose is Purpose.HIGH_B else "DWI"
    return kind if (number := fault_of(scan).series_number) is None else f"{kind}, series {number}"


def at_fault(study: StudyDocument) -> list[ScanDocument]:
    """List the scans that keep the study from `accept`, the gravest first."""
    scans = {(fault := fault_of(scan)).series_uid + fault.role: scan for scan in study.scans}
    return [scans[key] for each in study.at_fault if (key := each.series_uid + each.role) in scans]


def leading(study: StudyDocument) -> ScanDocument | None:
    """Find the scan to show first: the one most at fault, else the deciding DWI, else the latest or best."""
    deciding = [each for each in study.assessments if each.id == study.deciding_assessment_id]
    t2 = Exam(study.t2_checks, []).t2
    assessed = [each for each in study.assessments[::-1] if each.state is AttemptState.ASSESSED]
    faulty = sorted(at_fault(study), key=lambda scan: -gravity(scan.recommendation))
    return next(iter([*faulty, *deciding, *assessed, *filter(None, [t2]), *study.scans[::-1]]), None)


def repeats_of(study: StudyDocument, scan: ScanDocument) -> list[ScanDocument]:
    """List the judged scans that are alternatives to this one, with itself, oldest first."""
    if isinstance(scan, T2Document):
        return [each for each in study.t2_checks if each.recommendation and each.makeshift == scan.makeshift]
    return [each for each in study.assessments if each.recommendation and each.purpose == scan.purpose]


def to_act_on(study: StudyDocument) -> ScanDocument | None:
    """Find the scan that the board's buttons are about: the latest that was not accepted, of those at fault.

    Once a repeat has mended the exam, that is the scan that was repeated.
    """
    kinds = [repeats_of(study, scan) for scan in at_fault(study) or study.scans[::-1]]
    if not study.at_fault:
        kinds = [repeats[:-1] for repeats in kinds]
    short = (
        scan for repeats in kinds for scan in repeats[::-1] if scan.recommendation != Recommendation.ACCEPT
    )
    return next((scan for scan in short if scan.policy), None)
