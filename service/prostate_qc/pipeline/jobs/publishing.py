"""Making results known: to the tables that are searched and counted, to open pages, and to PACS."""

from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from prostate_qc.pipeline.jobs.other_patients import tell_others
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.results import AssessmentDocument, AttemptState, Note, StudyDocument, StudyState, T2Document
from prostate_qc.site.commissioning import watch
from prostate_qc.store import actions, metrics, outcomes, scans, search
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.blinding import Sight
from prostate_qc.store.columns import now
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.tables import Assessment, Scan, Study, T2Assessment, Visit, body_of

PACS_DELAY_IF_PARTIAL_S = 120  # PACS cannot take a result back, and the rest of the series may yet come
_FINISHED = (AttemptState.ASSESSED, AttemptState.FAILED)


def publish_t2(session: Session, row: T2Assessment, entry: T2Document) -> None:
    """Make a T2's result its scan's current one."""
    if entry.state in _FINISHED and (row.published_at is None or row.scan.recommendation is None):
        row.published_at = row.published_at or now()
        scans.note_verdict(row.scan, entry)
        if entry.recommendation:
            watch.after_verdict(session, row.scan, entry)


def publish_assessment(
    session: Session, row: Assessment, entry: AssessmentDocument, position: int, *, is_whole: bool
) -> None:
    """Store a DWI's document. A new verdict is also counted, and owed to PACS."""
    if entry.state not in _FINISHED:
        return
    row.document, row.purpose, row.position = entry, entry.purpose, position
    row.published_at = row.published_at or now()
    if entry.recommendation is None or row.recommendation is not None:
        return
    row.recommendation, row.local_p95_mm = entry.recommendation, entry.displacement.local_p95_mm
    row.published_at = now()
    scans.note_verdict(row.scan, entry)
    watch.after_verdict(session, row.scan, entry)
    settings, study = session.info["store"].settings, row.study
    delay_s = (row.published_at - study.last_received_at).total_seconds()
    metrics.count_verdict(session, entry.scanner, entry.recommendation, delay_s, study.scanners)
    log.info("Assessed", extra={"study": study.id, "assessment": row.id, "seconds": round(delay_s, 3)})
    if settings.pacs and study.reports_wanted and Sight.of_anyone(session).sees(study):
        row.awaits_pacs = True
        wait_s = settings.quiet_s if is_whole else PACS_DELAY_IF_PARTIAL_S
        enqueue(session, Job.DRAW_REPORT, row.id, priority=Urgency.IDLE.priority(), delay_s=wait_s)


def publish_study(session: Session, study: Study, document: StudyDocument, *, is_arriving: bool) -> None:
    """Store the study's document, and ring for those who watch it, if anything has changed."""
    state = StudyState.RECEIVING if is_arriving else document.state
    body = body_of(document)
    has_waited_in_vain = any(reason.code in ("no_t2", "no_dwi") for reason in document.reasons)
    if document.recommendation and not study.recommendation and has_waited_in_vain:
        metrics.VERDICTS.add(session, study.scanner, document.recommendation)
    if (state, body) != (study.state, study.body):
        if document.series != study.document().series:
            tell_others(session, study)
        _follow_correction(session, study, document)
        study.pi_qual = document.pi_qual.score if document.pi_qual else None
        study.state, study.body, study.recommendation = state, body, document.recommendation
        study.acquired_at, study.changed_at = document.acquired_at, now()
        study.revision += 1
        actions.record_repeats(session, study, document)
        outcomes.note(session, study, document)
        session.info["store"].bell.ring(session, STUDIES)


def publish_empty(session: Session, study: Study) -> None:
    """Withdraw the results of a study that has no objects left, as they moved to another patient ID."""
    study.due_at = None
    if study.state is StudyState.IGNORED and not study.has_pixels:  # or as its retention is over
        return
    for kind in (T2Assessment, Assessment):
        current = update(kind).filter_by(study_id=study.id, superseded_at=None)
        session.execute(current.values(superseded_at=now()))
    session.execute(update(Scan).filter_by(study_id=study.id).values(retired=True))
    session.execute(delete(Visit).filter_by(study_id=study.id))
    kept = ("study_instance_uid", "patient_id", "patient_name", "accession_number", "scanner", "revision")
    document = StudyDocument(
        **{name: value for name, value in study.document() if name in kept},
        state=StudyState.IGNORED,
        recommendation=None,
        reasons=[Note(code="moved", text="These images were sent again under another patient ID.")],
        series=[],
        assessments=[],
    )
    study.moved = True
    publish_study(session, study, document, is_arriving=False)


def _follow_correction(session: Session, study: Study, document: StudyDocument) -> None:
    name, accession = document.patient_name, document.accession_number
    if (name, accession) != (study.patient_name, study.accession_number):
        study.patient_name, study.accession_number = name, accession
        search.note(
            session, study.id, patient_name=name, patient_id=study.patient_id, accession_number=accession
        )
