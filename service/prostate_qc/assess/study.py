"""From a study's plan and the verdicts on its scans to the study document."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, cast

from prostate_qc.assess.advice import DEFAULT_REMEDIES, advise, resend
from prostate_qc.assess.comparison import SLIPPED, Scan
from prostate_qc.assess.exam import Exam, fault_of, gravity
from prostate_qc.assess.pi_qual import ESSENTIALS, slips, worksheet
from prostate_qc.assess.policy import ACCEPT, CANNOT_ASSESS, REVIEW
from prostate_qc.dicom.series import Series
from prostate_qc.plan.attempts import Plan
from prostate_qc.plan.scans import T2, Attempt, PlannedScan
from prostate_qc.results import (
    AssessmentDocument,
    AttemptState,
    DwiVerdict,
    Note,
    Remedy,
    ScanDocument,
    StudyDocument,
    StudyState,
    T2Document,
    Verdict,
)

CORRECT_ID = Note(
    code="correct_patient_id", text="Correct the patient ID on the console, and send that series again."
)


@dataclass(frozen=True)
class Progress:
    """How far the assessment of a scan has come. The verdict of a failed one holds only the reason.

    `advice` is given only with a verdict of an earlier release, which has no checks to draw it from.
    """

    id: str
    state: AttemptState
    verdict: Verdict = field(default_factory=Verdict)
    advice: Sequence[Note] = ()


@dataclass(frozen=True)
class Circumstances:
    """What a study's document depends on besides its images.

    `remedies` gives those of a scanner, and `usual` the PI-QUAL essentials that most recent scans like this
    one met. With `timed_out`, what is still awaited is given up on. `confirmed_names` are those that staff
    say are one patient's, and `elsewhere` tells of series that came under another patient ID.
    """

    remedies: Callable[[str], Collection[Remedy]] = lambda scanner: DEFAULT_REMEDIES
    usual: Callable[[PlannedScan], Collection[str]] = lambda scan: ()
    timed_out: bool = False
    confirmed_names: Collection[str] = ()
    elsewhere: Sequence[Note] = ()
    revision: int = 1
    last_received_at: datetime | None = None


def study_document(plan: Plan, progress: Mapping[str, Progress], around: Circumstances) -> StudyDocument:
    """Write a study's document. `progress` is keyed by `PlannedScan.key`; a T2 without any is left out."""
    missed, is_unconfirmed = None, plan.is_unconfirmed(around.confirmed_names)
    if around.timed_out and plan.awaited and not is_unconfirmed:
        missed = Note(code=plan.awaited.code.replace("waiting_for", "no"), text=plan.awaited.text)
    exam = Exam(_t2_documents(plan, progress, around), _assessments(plan, progress, around, missed))
    counting = exam.counting
    failures = [reason for each in counting if each.state == AttemptState.FAILED for reason in each.reasons]
    fields: dict[str, Any] = exam.conclusion()
    fields |= {"reasons": failures, "state": _state(plan, exam)}
    if reason := missed or plan.ignored or plan.awaited:
        fields |= {"reasons": [reason, *around.elsewhere]}
        fields["advice"] += [CORRECT_ID] if around.elsewhere and plan.awaited else _to_send(plan, missed)
    if missed:
        gravest = max(CANNOT_ASSESS, exam.t2.recommendation if exam.t2 else None, key=gravity)
        fields |= {"recommendation": gravest, "state": StudyState.ASSESSED}
    if fields["recommendation"] in (ACCEPT, REVIEW):
        for document in counting:
            fields |= _for_slip(document, fields)
    if is_unconfirmed:
        step = Note(
            code="confirm_patient", text="Check that these series are of one patient, then confirm it."
        )
        fields = {"state": StudyState.WAITING_FOR_CONFIRMATION, "recommendation": None}
        fields |= {"reasons": plan.conflicts, "advice": [step]}
    elif any(each.checks for each in counting):
        t2s = {t2.series_uid: t2 for t2 in plan.t2s}
        attempts = {attempt.series_uid: attempt for attempt in plan.attempts}
        fields["pi_qual"] = worksheet(
            (t2s[exam.t2.series_uid], exam.t2) if exam.t2 else None,
            [(attempts[each.dwi_series_uid], each) for each in exam.dwis],
            has_second_plane=plan.has_second_plane,
        )
    return StudyDocument(
        **fields,
        study_instance_uid=plan.first.study_instance_uid,
        patient_id=plan.first.patient_id,
        patient_name=plan.first.patient_name,
        accession_number=plan.first.accession_number,
        scanner=plan.scanners[-1],
        scanners=plan.scanners,
        revision=around.revision,
        conflicts=[*plan.conflicts, *around.elsewhere],
        acquired_at=plan.acquired_at,
        last_received_at=around.last_received_at,
        series=plan.series,
        t2_checks=list(exam.t2s),
        assessments=list(exam.attempts),
    )


def _t2_documents(plan: Plan, progress: Mapping[str, Progress], around: Circumstances) -> list[T2Document]:
    """A T2 repeats only those of its own frame of reference: after the patient got up it is needed anew."""
    documents: list[tuple[T2, T2Document]] = []
    for t2 in plan.t2s:
        if (own := progress.get(t2.key)) is None:
            continue
        document = T2Document(
            **own.verdict.on(t2.series_uid),
            **dict(t2.facts),
            id=own.id,
            series_uid=t2.series_uid,
            series_number=t2.series_number,
            state=own.state,
            makeshift=t2.makeshift,
        )
        document = _noting_slips(document, slips(plan, t2, around.usual))
        earlier = [
            each
            for scan, each in documents
            if each.recommendation
            and (scan.frame_of_reference_uid, scan.makeshift) == (t2.frame_of_reference_uid, t2.makeshift)
        ]
        advice = _advice(plan, t2, document, earlier, around)
        documents.append((t2, document.model_copy(update={"advice": advice})))
    return [document for _, document in documents]


def _assessments(
    plan: Plan, progress: Mapping[str, Progress], around: Circumstances, missed: Note | None
) -> list[AssessmentDocument]:
    documents: list[AssessmentDocument] = []
    for attempt in plan.attempts:
        own = progress.get(attempt.key) or Progress(attempt.key, AttemptState.RECEIVING)
        if missed:
            verdict = DwiVerdict(recommendation=CANNOT_ASSESS, reasons=[missed])
            own = Progress(own.id, AttemptState.ASSESSED, verdict)
        document = _noting_slips(_assessment(attempt, own), slips(plan, attempt, around.usual))
        earlier = [each for each in documents if each.recommendation and each.purpose == attempt.purpose]
        advice = (
            _to_send(plan, missed) or list(own.advice) or _advice(plan, attempt, document, earlier, around)
        )
        documents.append(document.model_copy(update={"advice": advice}))
    return documents


def _assessment(attempt: Attempt, progress: Progress) -> AssessmentDocument:
    protocol = attempt.facts.scan_protocol
    return AssessmentDocument(
        **progress.verdict.on(attempt.series_uid),
        **dict(attempt.facts),
        id=progress.id,
        t2_series_uid=attempt.t2.series_uid if attempt.t2 else None,
        dwi_series_uid=attempt.series_uid,
        state=progress.state,
        protocol=attempt.protocol,
        purpose=attempt.purpose,
        readout=protocol.readout,
        field_strength_t=protocol.field_strength_t,
        dwi_series_number=attempt.series_number,
    )


def _advice(
    plan: Plan, scan: PlannedScan, document: Scan, earlier: Sequence[Scan], around: Circumstances
) -> list[Note]:
    """Give a scan's steps. A repeat that came damaged may be the good one, so it is asked for first."""
    steps = advise(document, earlier, around.remedies(document.scanner))
    others = [step for step in steps if step.code != "resend"]
    wanted = [] if document.recommendation in (None, ACCEPT) else plan.damaged_repeats(scan)
    if others != steps:  # a scan may be several series, and the first need not be the one that lacks images
        wanted = [*wanted, *(each for each in plan.pelvic if each.stacks and {*each.faults} & {*scan.faults})]
    return [resend(f"all of {_names(wanted)}"), *others] if wanted else steps


def _names(series: Sequence[Series]) -> str:
    return " and ".join(each.name for each in series[:3])


def _to_send(plan: Plan, missed: Note | None) -> list[Note]:
    """Say what to do about a series that is awaited: at once if one came damaged, else when time is up."""
    if not plan.awaited:
        return []
    if plan.damaged:
        return [resend(_names(plan.damaged))]
    if not missed:
        return []
    name = "the DWI" if plan.awaited.code == StudyState.WAITING_FOR_DWI else "the axial T2"
    text = f"Send {name} from the console. If it was never acquired, acquire it before the patient leaves."
    return [Note(code="resend", text=text)]


def _noting_slips(document: Scan, slipped: Sequence[str]) -> Scan:
    """Add to a verdict's reasons the essentials that its scan should have met."""
    if not (slipped and document.checks):
        return document
    texts = [ESSENTIALS[code] for code in slipped]
    what = "; ".join(text[0].lower() + text[1:] if text[1] in " n" else text for text in texts)
    reason = f"{document.name.capitalize()} lacks what this scanner's exams usually have: {what}."
    reasons = [*document.reasons, Note(code=SLIPPED, text=reason)]
    return cast(Scan, document.model_copy(update={"reasons": reasons}))


def _for_slip(document: ScanDocument, fields: dict[str, Any]) -> dict[str, Any]:
    """Ask for a review of a scan that misses a PI-QUAL essential which its scanner's scans usually meet."""
    if not (reasons := [reason for reason in document.reasons if reason.code == SLIPPED]):
        return {}
    step = (
        f"Check the protocol of {document.name}. If it was changed by mistake, repeat it with the usual one."
    )
    return {
        "recommendation": REVIEW,
        "at_fault": list(dict.fromkeys([*fields["at_fault"], fault_of(document)])),
        "reasons": [*fields["reasons"], *reasons],
        "advice": [*fields["advice"], Note(code="check_protocol", text=step)],
    }


def _state(plan: Plan, exam: Exam) -> StudyState:
    if plan.ignored:
        return StudyState.IGNORED
    if plan.awaited:
        return StudyState(plan.awaited.code)
    states = {each.state for each in exam.t2s} | {each.state for each in exam.attempts}
    for state in (AttemptState.PROCESSING, AttemptState.RECEIVING):
        if state in states:
            return StudyState(state.value)
    failed = any(each.state == AttemptState.FAILED for each in exam.counting)
    return StudyState.FAILED if failed else StudyState.ASSESSED
