"""The handle on all stored state: the database, the files, and the bell between processes."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event, func, make_url, select, type_coerce
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session, sessionmaker

from prostate_qc.errors import ProstateQCError
from prostate_qc.settings import Settings
from prostate_qc.store import sqlite_file
from prostate_qc.store.bell import Bell, PipeBell, PostgresBell
from prostate_qc.store.columns import UtcDateTime, now
from prostate_qc.store.folder.files import Files

SQLITE_FILE = "prostate-qc.sqlite"


class Store:
    """Opening one creates the data folder and the SQLite file, but no tables: `schema.migrate` does that."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.files = Files(settings.data_dir)
        self.is_sqlite = settings.database_url is None
        file = settings.data_dir.resolve() / SQLITE_FILE
        self.engine = sqlite_file.sqlite_engine(file) if self.is_sqlite else _postgres_engine(settings)
        self.bell: Bell = (
            PipeBell(settings.data_dir / "bells") if self.is_sqlite else PostgresBell(self.engine)
        )
        self.session = sessionmaker(self.engine, expire_on_commit=False, info={"store": self})
        # SQLite's writers sleep and try again, which starves some when many threads of one process compete.
        self.turn: AbstractContextManager[object] = threading.RLock() if self.is_sqlite else nullcontext()

    def read(self) -> Session:
        """Open a session that takes no lock, for use in a `with` block."""
        return self.session()

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Begin a transaction that commits on exit. On SQLite it holds the write lock from its first read."""
        with self.turn, self.session.begin() as session:
            if self.is_sqlite:
                session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            yield session

    def purge_log(self) -> bool:
        """Clear deleted rows from SQLite's write-ahead log, and tell whether that is done."""
        return not self.is_sqlite or sqlite_file.purge_log(self.engine)


def upsert(via: Session | Connection, table: Any) -> postgresql.Insert | sqlite.Insert:
    """Begin an INSERT with `on_conflict_do_update` and `on_conflict_do_nothing`, for either database."""
    dialect = (via.get_bind() if isinstance(via, Session) else via).dialect
    return sqlite.insert(table) if dialect.name == "sqlite" else postgresql.insert(table)


def shared_clock(session: Session) -> datetime:
    """Read the database's clock, which all roles agree on whatever their hosts' say."""
    if session.get_bind().dialect.name == "sqlite":
        return now()
    return session.execute(select(type_coerce(func.timezone("UTC", func.now()), UtcDateTime))).scalar_one()


def _postgres_engine(settings: Settings) -> Engine:
    assert settings.database_url
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        raise ProstateQCError("Wrong setting database_url (PQC_DATABASE_URL): it is not a URL.") from None
    # A host that vanishes mid-transaction must not keep its row locks, nor a vanished server our threads.
    liveness = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args=liveness,
        pool_pre_ping=True,
        pool_size=5,
        max_overflow=15,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("SET idle_in_transaction_session_timeout = '40s'")  # PgBouncer refuses `options`
        connection.commit()

    return engine
