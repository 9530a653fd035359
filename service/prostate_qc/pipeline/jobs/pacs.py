"""Sending results to PACS. Each try that fails puts the next on the queue, so they outlast any restart."""

from sqlalchemy import update
from sqlalchemy.orm import Session

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.results import StudyState
from prostate_qc.store import metrics
from prostate_qc.store.blinding import Sight
from prostate_qc.store.database import Store
from prostate_qc.store.folder.disk import LostFile
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.tables import Assessment

LONGEST_DELAY_S = 30


def due_for_pacs(session: Session, assessment_id: str) -> Assessment | None:
    """Find an assessment that is owed to PACS, is still current, and may be shown under a sure patient."""
    assessment = session.get(Assessment, assessment_id)
    if assessment is None or not assessment.awaits_pacs or assessment.superseded_at:
        return None
    study = assessment.study
    is_sure = study.state is not StudyState.WAITING_FOR_CONFIRMATION
    return assessment if study.has_pixels and is_sure and Sight.of_anyone(session).sees(study) else None


def send_report(store: Store, assessment_id: str, failures: int) -> None:
    """Send PACS what it still lacks of an assessment's objects, after so many tries that failed."""
    from prostate_qc.dicom.peer import Peer
    from prostate_qc.dicom.sender import require_stored, store_each
    from prostate_qc.pipeline.jobs.outbox import Outbox

    with store.read() as session:
        assessment = due_for_pacs(session, assessment_id)
    if assessment is None or (pacs := store.settings.pacs) is None:
        return
    outbox = Outbox(store, assessment)
    try:
        unsent, peer = outbox.unsent(), Peer.of_pacs(pacs, store.settings)
        problems = list(store_each(list(unsent.values()), peer))
        for name, problem in zip(unsent, problems, strict=True):
            if problem is None:
                outbox.note_taken(name)
        require_stored(
            peer, [each and f"the {name}, {each.text}" for name, each in zip(unsent, problems, strict=True)]
        )
    except LostFile:
        with store.write() as session:
            enqueue(session, Job.DRAW_REPORT, assessment_id, priority=Urgency.IDLE.priority())
    except (ProstateQCError, OSError) as error:
        log.warning("PACS did not take a result", extra={"assessment": assessment_id, "cause": str(error)})
        delay_s, later = min(2**failures, LONGEST_DELAY_S), Urgency.BACKLOG.priority()
        with store.write() as session:
            enqueue(
                session,
                Job.SEND_REPORT,
                assessment_id,
                min(failures + 1, 10),
                priority=later,
                delay_s=delay_s,
            )
            metrics.PACS_SENDS.add(session, "failed")
    else:
        with store.write() as session:
            session.execute(update(Assessment).filter_by(id=assessment_id).values(awaits_pacs=False))
            metrics.PACS_SENDS.add(session, "stored")
