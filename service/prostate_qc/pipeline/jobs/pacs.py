"""Sending results to PACS. Each try that fails puts the next on the queue, so they outlast any restart."""

import ssl

from sqlalchemy import update
from sqlalchemy.orm import Session

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.settings import Pacs, Settings
from prostate_qc.store import metrics
from prostate_qc.store.blinding import Sight
from prostate_qc.store.database import Store
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.tables import Assessment

LONGEST_DELAY_S = 30


def due_for_pacs(session: Session, assessment_id: str) -> Assessment | None:
    """None once it is sent, superseded, erased or past retention, or its scanner is put in shadow mode."""
    assessment = session.get(Assessment, assessment_id)
    if assessment and assessment.awaits_pacs and not assessment.superseded_at:
        study = assessment.study
        return assessment if study.has_pixels and Sight.of_anyone(session).sees(study) else None
    return None


def send_report(store: Store, assessment_id: str, failures: int) -> None:
    from prostate_qc.dicom.sender import send

    settings = store.settings
    with store.read() as session:
        assessment = due_for_pacs(session, assessment_id)
    if assessment is None or (pacs := settings.pacs) is None:
        return
    paths = sorted(store.files.folder(assessment.study.key).glob(f"{assessment_id}.*.report"))
    try:
        tls = _tls_context(settings, pacs)
        send(paths, pacs.host, pacs.port, called_ae=pacs.ae_title, calling_ae=settings.ae_title, tls=tls)
    except (ProstateQCError, OSError) as error:
        log.warning("PACS did not take a result", extra={"assessment": assessment_id, "cause": str(error)})
        with store.write() as session:
            delay_s = min(2**failures, LONGEST_DELAY_S)
            later = Urgency.BACKLOG.priority()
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


def _tls_context(settings: Settings, pacs: Pacs) -> ssl.SSLContext | None:
    if pacs.tls_ca is None:
        return None
    context = ssl.create_default_context(cafile=pacs.tls_ca)
    if settings.dicom_tls_certificate:
        context.load_cert_chain(settings.dicom_tls_certificate, settings.dicom_tls_key)
    return context
