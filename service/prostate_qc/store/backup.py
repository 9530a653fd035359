"""Backups: one moment of our tables as a SQLite file, whichever database they came from, and the files.

Jobs are left out. They follow from the tables, and a restore puts them on the queues again.
"""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, Table, func, select, update
from sqlalchemy.orm import Session

from prostate_qc.errors import ProstateQCError
from prostate_qc.results import AttemptState, StudyState
from prostate_qc.settings import Settings
from prostate_qc.store.columns import now
from prostate_qc.store.database import SQLITE_FILE, Store
from prostate_qc.store.heartbeats import Heartbeat
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.schema import is_current, metadata, migrate
from prostate_qc.store.tables import Assessment, Study

DATABASE = "backup.sqlite"  # it gets this name last, so a backup that was cut short cannot be restored
Progress = Callable[[list[Path]], Iterable[Path]]


def back_up(store: Store, folder: Path, progress: Progress = iter) -> int:
    """Returns the number of studies. Rows are copied first, since a file exists before its row does."""
    if folder.exists() and any(folder.iterdir()):
        raise ProstateQCError(f"{folder} is not empty. Give a new folder for each backup.")
    if not is_current(store):
        raise ProstateQCError("The database belongs to another release. Back it up with that one.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        copy = _scratch_store(Path(scratch))
        with store.engine.connect() as source, copy.write() as session:
            if store.is_sqlite:
                source.exec_driver_sql("BEGIN")
            else:
                source.execution_options(isolation_level="REPEATABLE READ")
            _copy_rows(source, session.connection())
            keys = set(session.scalars(select(Study.key)))
        copy.engine.dispose()
        _copy_files(store.files.root, folder / store.files.root.name, keys, progress)
        os.sync()
        Path(scratch, SQLITE_FILE).rename(folder / DATABASE)
    os.sync()
    return len(keys)


def restore_from(folder: Path, store: Store, progress: Progress = iter) -> int:
    """Returns the number of studies. The backup itself is only read."""
    if not (folder / DATABASE).is_file():
        raise ProstateQCError(f"{folder} is not a complete backup: it has no {DATABASE}.")
    migrate(store)
    with TemporaryDirectory(dir=store.settings.data_dir) as scratch:
        shutil.copyfile(folder / DATABASE, Path(scratch, SQLITE_FILE))
        saved = _scratch_store(Path(scratch))
        with saved.engine.connect() as source:
            with store.read() as session:
                if any(session.execute(table.select().limit(1)).first() for table in _tables()):
                    raise ProstateQCError(
                        "The database is in use. Restore into one that no service has run on."
                    )
            keys = set(source.scalars(select(Study.key)))
            _copy_files(folder / store.files.root.name, store.files.root, keys, progress)
            os.sync()
            with store.write() as session:
                _copy_rows(source, session.connection())
                _requeue(session)
        saved.engine.dispose()
    return len(keys)


def _scratch_store(folder: Path) -> Store:
    store = Store(Settings.model_construct(data_dir=folder))
    migrate(store)
    return store


def _tables() -> list[Table]:
    return [table for table in metadata().sorted_tables if table is not Heartbeat.__table__]


def _copy_rows(source: Connection, target: Connection) -> None:
    for table in _tables():
        for rows in source.execute(table.select().execution_options(yield_per=500)).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
        if target.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            target.execute(select(func.setval(sequence, func.max(serial))))


def _copy_files(source: Path, target: Path, study_keys: set[str], progress: Progress) -> None:
    for folder in progress([folder for folder in source.glob("*/*") if folder.name in study_keys]):
        copy = target / folder.relative_to(source)
        for level in (target, copy.parent, copy):
            level.mkdir(0o700, exist_ok=True)
        for path in folder.glob("*"):
            with suppress(FileNotFoundError):  # retention or an erasure may take it meanwhile
                if path.suffix != ".partial":
                    shutil.copyfile(path, copy / path.name)
                    (copy / path.name).chmod(0o600)


def _requeue(session: Session) -> None:
    unfinished = update(Assessment).filter_by(state=AttemptState.PROCESSING)
    session.execute(unfinished.values(state=AttemptState.RECEIVING))
    is_busy = Study.state.in_([StudyState.RECEIVING, StudyState.PROCESSING])
    session.execute(update(Study).where(is_busy).values(due_at=now()))
    for assessment_id in session.scalars(select(Assessment.id).filter_by(awaits_pacs=True)).all():
        enqueue(session, Job.DRAW_REPORT, assessment_id, priority=Urgency.IDLE.priority())
