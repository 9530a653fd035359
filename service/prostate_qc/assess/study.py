"""From a study's plan and its attempts' findings to the study document."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from prostate_qc.assess.advice import DEFAULT_REMEDIES, RESEND, advise
from prostate_qc.assess.comparison import best, compare, rank
from prostate_qc.plan.attempts import Attempt, Plan
from prostate_qc.results import (
    AssessmentDocument,
    AttemptState,
    Finding,
    Note,
    Purpose,
    Recommendation,
    Remedy,
    StudyDocument,
    StudyState,
)

_FINISHED = (AttemptState.ASSESSED, AttemptState.FAILED)


@dataclass(frozen=True)
class Outcome:
    """How far an attempt has come. The finding of a failed one holds only the reason."""

    id: str
    state: AttemptState
    finding: Finding = field(default_factory=Finding)


def study_document(
    plan: Plan,
    outcomes: Mapping[str, Outcome],
    *,
    scanner: str,
    revision: int,
    remedies: Collection[Remedy] = DEFAULT_REMEDIES,
    last_received_at: datetime | None = None,
    timed_out: bool = False,
) -> StudyDocument:
    """`outcomes` is keyed by `Attempt.key`. With `timed_out`, what is still awaited is given up on."""
    missed = None
    if timed_out and plan.awaited:
        missed = Note(code=plan.awaited.code.replace("waiting_for", "no"), text=plan.awaited.text)
    assessments = []
    finished: dict[Purpose, list[AssessmentDocument]] = defaultdict(list)
    for attempt in plan.attempts:
        document = _assessment(attempt, outcomes.get(attempt.key), missed)
        if document.state == AttemptState.ASSESSED:
            earlier = [each for each in finished[document.purpose] if each.state == AttemptState.ASSESSED]
            advice = [RESEND] if missed else advise(document, earlier, remedies)
            document = document.model_copy(update={"advice": advice})
        if document.state in _FINISHED:
            finished[document.purpose].append(document)
        assessments.append(document)

    counting = [best(attempts) for attempts in finished.values()]
    failures = [reason for each in counting if each.state == AttemptState.FAILED for reason in each.reasons]
    deciding = _deciding(counting, assessments)
    recommendation = Recommendation.CANNOT_ASSESS if missed else deciding and deciding.recommendation
    reason = missed or plan.ignored or plan.awaited
    return StudyDocument(
        study_instance_uid=plan.first.study_instance_uid,
        patient_id=plan.first.patient_id,
        patient_name=plan.first.patient_name,
        accession_number=plan.first.accession_number,
        scanner=scanner,
        state=StudyState.ASSESSED if missed else _state(plan, assessments, counting),
        revision=revision,
        recommendation=recommendation,
        reasons=[reason] if reason else failures,
        comparison=[note for attempts in finished.values() for note in compare(attempts)],
        deciding_assessment_id=deciding.id if deciding else None,
        acquired_at=plan.acquired_at,
        last_received_at=last_received_at,
        series=plan.series,
        assessments=assessments,
    )


def _assessment(attempt: Attempt, outcome: Outcome | None, missed: Note | None) -> AssessmentDocument:
    outcome = outcome or Outcome(attempt.key, AttemptState.RECEIVING)
    if missed:
        finding = Finding(recommendation=Recommendation.CANNOT_ASSESS, reasons=[missed])
        outcome = Outcome(outcome.id, AttemptState.ASSESSED, finding)
    acquisition = attempt.acquisition
    return AssessmentDocument(
        **dict(outcome.finding),
        id=outcome.id,
        t2_series_uid=attempt.t2.series_uid if attempt.t2 else None,
        dwi_series_uid=attempt.dwi_series_uid,
        state=outcome.state,
        protocol=acquisition.protocol,
        purpose=acquisition.purpose,
        readout=acquisition.readout,
        field_strength_t=acquisition.field_strength_t,
        dwi_series_number=acquisition.series_number,
        acquired_at=acquisition.acquired_at,
    )


def _deciding(
    counting: list[AssessmentDocument], attempts: list[AssessmentDocument]
) -> AssessmentDocument | None:
    """The worse of the best attempts of each purpose. Nothing is accepted while a purpose has no result."""
    judged = {each.purpose: each for each in counting if each.recommendation}
    worst = max(
        judged.values(),
        key=lambda each: (rank(each.recommendation), each.purpose == Purpose.ADC),
        default=None,
    )
    undecided = any(each.purpose not in judged for each in attempts)
    return None if worst and worst.recommendation == Recommendation.ACCEPT and undecided else worst


def _state(
    plan: Plan, assessments: list[AssessmentDocument], counting: list[AssessmentDocument]
) -> StudyState:
    if plan.ignored:
        return StudyState.IGNORED
    if plan.awaited:
        return StudyState(plan.awaited.code)
    for state in (AttemptState.RECEIVING, AttemptState.PROCESSING):
        if any(each.state == state for each in assessments):
            return StudyState(state.value)
    failed = any(each.state == AttemptState.FAILED for each in counting)
    return StudyState.FAILED if failed else StudyState.ASSESSED
