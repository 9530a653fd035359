"""Erasing a patient wholly: files, rows, labels, and their place in prototype sets and the audit trail.

Every other table that holds something of a study hangs on it by ON DELETE CASCADE, and a test sees to that.
"""

import logging
import shutil
import time
from collections.abc import Collection, Iterable
from itertools import groupby
from pathlib import Path
from uuid import uuid4

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from prostate_qc.errors import ProstateQCError
from prostate_qc.store import search
from prostate_qc.store.access import audit
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.database import Store
from prostate_qc.store.pulls import Pull
from prostate_qc.store.tables import Study

MOST_STUDIES = 200  # more than a person can look through before deciding
PURGE_TRIES, PURGE_PAUSE_S = 30, 0.1  # the service's own readers are done within that

log = logging.getLogger(__name__)


def with_patient_id(session: Session, patient_id: str) -> list[Study]:
    """List the studies under exactly this ID, whatever their names."""
    return list(session.scalars(select(Study).filter_by(patient_id=patient_id)))


def with_keys(session: Session, keys: Collection[str]) -> list[Study]:
    """List those of these studies that exist."""
    return list(session.scalars(select(Study).where(Study.key.in_(keys))))


def found_by(session: Session, typed: str) -> list[Study]:
    """List the studies that a name, ID, accession number, UID or key finds, and the rest under their IDs."""
    typed = typed.strip()
    named = or_(Study.patient_id == typed, Study.study_uid == typed, Study.key == typed)
    first = select(Study).limit(MOST_STUDIES + 1)
    found = session.scalars(first.where(named)).all() if typed else []
    found = found or session.scalars(first.where(Study.id.in_(search.matching(typed)))).all()
    if len(found) > MOST_STUDIES:
        raise ProstateQCError(f"More than {MOST_STUDIES} studies fit. Give more of the name, or the ID.")
    others = select(Study).where(Study.patient_id.in_({study.patient_id for study in found} - {""}))
    return list({*found, *session.scalars(others)})


def by_patient(studies: Iterable[Study]) -> list[list[Study]]:
    """Group studies by ID and name, since two patients can share an ID. Each group is oldest first."""

    def identity(study: Study) -> tuple[str, str]:
        return study.patient_id, search.folded(study.patient_name)

    ordered = sorted(studies, key=lambda study: (identity(study), study.id))
    return [list(group) for _, group in groupby(ordered, identity)]


def erase(store: Store, keys: Collection[str], *, by: str) -> bool:
    """Erase these studies. False if something still holds their bytes, which a chore then clears."""
    with store.write() as session:
        uids = session.scalars(delete(Study).where(Study.key.in_(keys)).returning(Study.study_uid)).all()
        shared = session.scalars(select(Study.study_uid).where(Study.study_uid.in_(uids)))
        gone = {*uids} - {*shared}  # what names a UID that another patient has too is that patient's as well
        audit.forget(session, gone)
        session.execute(delete(Pull).where(Pull.study_uid.in_(gone)))
        audit.record(session, by, "erased_patient", detail=f"studies: {len(uids)}")
        store.bell.ring(session, STUDIES)
        doomed = [path for key in keys for path in _set_aside(store.files.folder(key))]
    for folder in doomed:
        shutil.rmtree(folder, ignore_errors=True)
    is_purged = _purge_log(store) and not any(folder.exists() for folder in doomed)
    if not is_purged:
        log.warning("Erased data is still on the disk, held by another program; trying again later")
    return is_purged


def _set_aside(folder: Path) -> list[Path]:
    """Rename a study's folder, so that no running job writes into it, and list it with any earlier try's."""
    if folder.exists():
        folder.rename(folder.with_suffix(f".{uuid4().hex}"))
    return list(folder.parent.glob(f"{folder.name}.*"))


def _purge_log(store: Store) -> bool:
    for _ in range(PURGE_TRIES):
        if store.purge_log():
            return True
        time.sleep(PURGE_PAUSE_S)
    return False
