"""Erasing one patient wholly: files, rows, labels, and their place in prototype sets and the audit trail."""

import shutil
from uuid import uuid4

from sqlalchemy import delete, select

from prostate_qc.store import audit
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Study


def erase_patient(store: Store, patient_id: str) -> int:
    """Returns how many studies there were. Files go first, so that a crash leaves an erasure to repeat."""
    with store.write() as session:
        studies = session.scalars(select(Study).filter_by(patient_id=patient_id).with_for_update()).all()
        ids = [study.id for study in studies]
        audit.forget(session, [study.study_uid for study in studies])
        for study in studies:
            folder = store.files.folder(study.key)
            if folder.exists():  # renamed, or a running job could write into it while it is emptied
                folder.rename(folder.with_suffix(f".{uuid4().hex}"))
            for doomed in folder.parent.glob(f"{study.key}.*"):
                shutil.rmtree(doomed)
        session.execute(delete(Study).where(Study.id.in_(ids)))
        store.bell.ring(session, STUDIES)
    if store.is_sqlite:  # the write-ahead log still holds the old pages
        with store.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return len(studies)
