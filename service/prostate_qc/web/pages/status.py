"""Where a study stands, in the page's words."""

from dataclasses import dataclass

from prostate_qc.imaging.pictures import VERDICT_WORDS
from prostate_qc.results import AssessmentDocument, AttemptState, StudyDocument, StudyState

STATE_WORDS = {
    "receiving": "Receiving",
    "waiting_for_t2": "Waiting for T2",
    "waiting_for_dwi": "Waiting for DWI",
    "processing": "Assessing",
    "failed": "Assessment failed",
    "ignored": "Not a prostate exam",
    "assessed": "Recorded, not shown",  # only shadow mode leaves an assessed study without a verdict
}
ENDED = {StudyState.ASSESSED, StudyState.FAILED, StudyState.IGNORED}
IN_PROGRESS = {AttemptState.RECEIVING, AttemptState.PROCESSING}


@dataclass(frozen=True)
class Status:
    """`kind` picks the shape and the colour that go with the words."""

    kind: str
    words: str


def has_ended(study: StudyDocument) -> bool:
    return study.state in ENDED and not any(attempt.state in IN_PROGRESS for attempt in study.assessments)


def status_of(item: StudyDocument | AssessmentDocument) -> Status:
    """While anything is in progress that is what shows, since an earlier verdict may no longer hold."""
    state = str(item.state)
    if isinstance(item, StudyDocument) and item.state in ENDED:
        state = next((attempt.state for attempt in item.assessments if attempt.state in IN_PROGRESS), state)
    if state == StudyState.ASSESSED and item.recommendation:
        return Status(item.recommendation, VERDICT_WORDS[item.recommendation])
    return Status(state, STATE_WORDS[state])


def deciding(study: StudyDocument) -> AssessmentDocument | None:
    """The attempt behind the study's recommendation, else the latest."""
    chosen = (attempt for attempt in study.assessments if attempt.id == study.deciding_assessment_id)
    return next(chosen, study.assessments[-1] if study.assessments else None)


def advising(study: StudyDocument) -> AssessmentDocument | None:
    """The attempt whose advice holds now: the latest repeat of the deciding one, unless that was accepted."""
    best = deciding(study)
    if best is None or not best.advice:
        return best
    return [attempt for attempt in study.assessments if attempt.purpose == best.purpose][-1]
