"""Deleting pixels when their time is over. Verdicts, labels and support scans stay."""

import shutil
import time
from datetime import timedelta

from sqlalchemy import ColumnElement, and_, delete, or_, select, update

from prostate_qc.results import StudyState
from prostate_qc.settings import Settings
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Assessment, Instance, Study, lock_study

ABANDONED_AFTER_S = 3600


def delete_old_pixels(store: Store) -> None:
    with store.read() as session:
        released = select(Assessment.study_id).join(Study).where(~Study.has_pixels, Assessment.has_pixels)
        no_longer_support = session.scalars(released.where(~Assessment.support)).all()
        expired = session.scalars(select(Study.id).where(Study.has_pixels, _is_over(store.settings))).all()
    for study_id in {*expired, *no_longer_support}:
        _delete_pixels(store, study_id)


def _is_over(settings: Settings) -> ColumnElement[bool]:
    """A study that is still being worked on, as after a long stop, is left to finish."""
    old = Study.last_received_at < now() - timedelta(days=settings.retention_days)
    old_if_ignored = Study.last_received_at < now() - timedelta(days=settings.ignored_retention_days)
    is_busy = Study.state.in_([StudyState.RECEIVING, StudyState.PROCESSING])
    return or_(and_(old, ~is_busy), and_(old_if_ignored, Study.state == StudyState.IGNORED))


def _delete_pixels(store: Store, study_id: int) -> None:
    with store.write() as session:
        study = lock_study(session, study_id)
        is_over = session.scalar(select(_is_over(store.settings)).where(Study.id == study_id))
        if study is None or (study.has_pixels and not is_over):
            return
        study.has_pixels = False
        if study.state is StudyState.IGNORED:
            session.execute(delete(Instance).filter_by(study_id=study_id))
        else:  # the headers stay, so that a late object cannot make the study look empty
            session.execute(update(Instance).filter_by(study_id=study_id).values(has_pixels=False))
        others = update(Assessment).filter_by(study_id=study_id, support=False)
        session.execute(others.values(has_pixels=False))
        scans = session.scalars(select(Assessment).filter_by(study_id=study_id, support=True))
        support = {name for scan in scans for name in (scan.id, scan.t2_fingerprint)}
        folder = store.files.folder(study.key)
        for path in list(folder.glob("*")):
            if path.name.partition(".")[0] not in support:
                path.unlink()
        if not support and folder.exists():
            folder.rmdir()


def delete_leftovers(store: Store) -> None:
    """What a crash left of objects that were never acknowledged."""
    for path in store.files.incoming.iterdir():
        if path.lstat().st_mtime < time.time() - ABANDONED_AFTER_S:
            path.unlink()
    expired = time.time() - timedelta(days=store.settings.retention_days).total_seconds() - ABANDONED_AFTER_S
    for folder in store.files.root.glob("*/*"):
        if folder.stat().st_mtime < expired:
            with store.read() as session:
                if session.scalar(select(Study.id).filter_by(key=folder.name)) is None:
                    shutil.rmtree(folder)
