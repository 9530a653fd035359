"""Backups: one moment of our tables as a SQLite file, whichever database they came from, and the files.

Jobs are left out. They follow from the tables, so after a restore the sweep queues them again.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, Table, func, select
from sqlalchemy.orm import Session

from prostate_qc.errors import ProstateQCError
from prostate_qc.settings import Settings
from prostate_qc.store.database import SQLITE_FILE, Store
from prostate_qc.store.heartbeats import Heartbeat
from prostate_qc.store.schema import is_current, metadata, migrate
from prostate_qc.store.tables import Instance, Study
from prostate_qc.store.upkeep.backup_check import (
    DATABASE,
    Contents,
    Progress,
    check,
    checksum,
    path_of,
    quietly,
    study_files,
    write_manifest,
)


def back_up(store: Store, folder: Path, progress: Progress = quietly) -> Contents:
    """Copy the rows, then the files, since a file exists before its row does.

    Images that the service has already lost are named in the result as `damaged`. The rest is still saved.
    """
    if folder.exists() and any(folder.iterdir()):
        raise ProstateQCError(f"{folder} is not empty. Give a new folder for each backup.")
    if not is_current(store):
        raise ProstateQCError("The database belongs to another release. Back it up with that one.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    data_dir = store.settings.data_dir
    with TemporaryDirectory(dir=folder) as scratch:
        copy = _scratch_store(Path(scratch))
        with store.engine.connect() as source, copy.write() as session:
            if store.is_sqlite:
                source.exec_driver_sql("BEGIN")
            else:
                source.execution_options(isolation_level="REPEATABLE READ")
            _copy_rows(source, session.connection())
            keys, images = set(session.scalars(select(Study.key))), _images(session)
        copy.engine.dispose()
        checksums = {}
        for name in progress(study_files(data_dir, keys), "Copying"):
            with suppress(FileNotFoundError):  # retention or an erasure may take it meanwhile
                checksums[name] = checksum(_copy_file(data_dir, folder, name))
        write_manifest(folder, checksums | {DATABASE: checksum(Path(scratch, SQLITE_FILE))})
        os.sync()
        Path(scratch, SQLITE_FILE).rename(folder / DATABASE)
    os.sync()
    with store.read() as session:
        still_kept = {name: stored for name, stored in _images(session).items() if name in images}
    damaged = {
        name: "has changed" if name in checksums else "is missing"
        for name, stored in still_kept.items()
        if name not in checksums or (stored and checksums[name] not in (stored, images[name]))
    }
    return Contents(len(keys), [name for name in checksums if name not in damaged], damaged)


def restore_from(
    folder: Path, store: Store, progress: Progress = quietly, *, salvage: bool = False
) -> Contents:
    """Check all of a backup, then fill an empty store from it. To `salvage` is to leave damaged files out."""
    migrate(store)
    with store.read() as session:
        if any(session.execute(table.select().limit(1)).first() for table in _tables()):
            raise ProstateQCError("The database is in use. Restore into one that no service has run on.")
    contents = check(folder, progress)
    if contents.damaged and not salvage:
        raise ProstateQCError(
            f"Nothing was restored. {contents.damage} Use another backup, or --salvage to do without them."
        )
    with TemporaryDirectory(dir=store.settings.data_dir) as scratch:
        shutil.copyfile(folder / DATABASE, Path(scratch, SQLITE_FILE))
        saved = _scratch_store(Path(scratch))
        for name in progress(contents.intact, "Copying"):
            _copy_file(folder, store.settings.data_dir, name)
        os.sync()
        with saved.engine.connect() as source, store.write() as session:
            _copy_rows(source, session.connection())
        saved.engine.dispose()
    return contents


def _scratch_store(folder: Path) -> Store:
    store = Store(Settings.model_construct(data_dir=folder))
    migrate(store)
    return store


def _tables() -> list[Table]:
    """List every table, whichever module declares it, parents first."""
    return [table for table in metadata().sorted_tables if table is not Heartbeat.__table__]


def _copy_rows(source: Connection, target: Connection) -> None:
    for table in _tables():
        for rows in source.execute(table.select().execution_options(yield_per=500)).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
        if target.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            target.execute(select(func.setval(sequence, func.max(serial))))


def _images(session: Session) -> dict[str, str | None]:
    """List the received objects that should be on the disk, with their checksums."""
    rows = select(Study.key, Instance.key, Instance.checksum).join(Study).where(Instance.has_pixels)
    return {path_of(study, f"{key}.dcm"): stored for study, key, stored in session.execute(rows)}


def _copy_file(source: Path, target: Path, name: str) -> Path:
    for level in reversed(Path(name).parents):
        (target / level).mkdir(0o700, exist_ok=True)
    shutil.copyfile(source / name, target / name)
    (target / name).chmod(0o600)
    return target / name
