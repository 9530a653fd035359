"""The handle on all stored state: the database, the files, and the bell between processes."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session, sessionmaker

from prostate_qc.errors import ProstateQCError
from prostate_qc.settings import Settings
from prostate_qc.store.bell import Bell, PipeBell, PostgresBell
from prostate_qc.store.files import Files

SQLITE_FILE = "prostate-qc.sqlite"


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.files = Files(settings.data_dir)
        self.is_sqlite = settings.database_url is None
        self.engine = _sqlite_engine(settings) if self.is_sqlite else _postgres_engine(settings)
        self.bell: Bell = (
            PipeBell(settings.data_dir / "bells") if self.is_sqlite else PostgresBell(self.engine)
        )
        self.session = sessionmaker(self.engine, expire_on_commit=False, info={"store": self})
        # SQLite's writers sleep and try again, which starves some when many threads of one process compete.
        self.turn: AbstractContextManager[object] = threading.RLock() if self.is_sqlite else nullcontext()

    def read(self) -> Session:
        return self.session()

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that commits on exit. On SQLite it holds the write lock from its first read."""
        with self.turn, self.session.begin() as session:
            if self.is_sqlite:
                session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            yield session


def upsert(via: Session | Connection, table: Any) -> postgresql.Insert | sqlite.Insert:
    """An INSERT with `on_conflict_do_update` and `on_conflict_do_nothing`, for either database."""
    dialect = (via.get_bind() if isinstance(via, Session) else via).dialect
    return sqlite.insert(table) if dialect.name == "sqlite" else postgresql.insert(table)


def _sqlite_engine(settings: Settings) -> Engine:
    path = settings.data_dir.resolve() / SQLITE_FILE
    if not path.exists():  # closing any handle on an open database would drop this process's locks on it
        path.touch(0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
        pool_size=10,
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_engine(settings: Settings) -> Engine:
    assert settings.database_url
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        raise ProstateQCError("Wrong setting database_url (PQC_DATABASE_URL): it is not a URL.") from None
    # A host that vanishes mid-transaction must not keep its row locks, nor a vanished server our threads.
    liveness = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args=liveness | {"options": "-c idle_in_transaction_session_timeout=40s"},
        pool_pre_ping=True,
        pool_size=5,
        max_overflow=15,
        hide_parameters=True,
    )
