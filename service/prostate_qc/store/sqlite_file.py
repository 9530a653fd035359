"""The SQLite database: its engine, and a guard against writing into files that have been deleted."""

import sqlite3
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.exc import OperationalError

WAIT_FOR_LOCK_S = 30
PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "schema_version")


def sqlite_engine(path: Path) -> Engine:
    """Open or create the database. If its files are later deleted or replaced, every use of it fails.

    SQLite itself would go on writing to them, and all that it stored would be gone at the next start.
    """
    if not path.exists():  # closing any handle on an open database would drop this process's locks on it
        path.touch(0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": WAIT_FOR_LOCK_S, "isolation_level": "IMMEDIATE"},
        pool_size=10,
        max_overflow=-1,
        hide_parameters=True,
    )
    opened: dict[Path, int | None] = {}

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in PRAGMAS:  # the last is a first read, which creates the write-ahead log
            connection.execute(f"PRAGMA {pragma}").fetchall()
        if not opened:
            opened.update({file: _inode(file) for file in (path, path.with_name(f"{path.name}-wal"))})

    @event.listens_for(engine, "do_connect")
    @event.listens_for(engine, "begin")
    def guard(*_: object) -> None:
        if any(_inode(file) != inode for file, inode in opened.items()):
            cause = sqlite3.OperationalError(f"{path.name} or its log has been deleted or replaced")
            raise OperationalError(None, None, cause)

    event.listen(engine, "engine_disposed", lambda _: opened.clear())
    return engine


def purge_log(engine: Engine) -> bool:
    """Empty the write-ahead log, which still holds deleted rows. False, at once, if another holds it up.

    Waiting for a reader here would keep every writer waiting too.
    """
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA busy_timeout=0")
        try:
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * WAIT_FOR_LOCK_S}")


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None
