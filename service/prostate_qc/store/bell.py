"""A bell that wakes other processes when a transaction commits, so that none of them has to poll fast.

It carries no data and may be missed or ring in vain: whoever listens also looks at every timeout.
"""

import errno
import os
import select
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from sqlalchemy import Engine, event, func
from sqlalchemy.orm import Session

STUDIES = "studies"


class Bell(Protocol):
    def ring(self, session: Session, channel: str) -> None:
        """Ring when `session` commits."""

    def rings(self, channel: str, timeout_s: float) -> Iterator[None]:
        """Yield at every ring, and after `timeout_s` without one."""


class PipeBell:
    """Beside SQLite, where all processes share a host: one named pipe for each listener."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(0o700, exist_ok=True)

    def ring(self, session: Session, channel: str) -> None:
        event.listen(session, "after_commit", lambda _: self._ring(channel), once=True)

    def _ring(self, channel: str) -> None:
        for path in self._folder.glob(f"{channel}.*"):
            try:
                with os.fdopen(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
                    pipe.write(b".")
            except OSError as error:
                if error.errno == errno.ENXIO:  # its listener is gone
                    path.unlink(missing_ok=True)

    def rings(self, channel: str, timeout_s: float) -> Iterator[None]:
        path = self._folder / uuid4().hex
        os.mkfifo(path, 0o600)
        with os.fdopen(os.open(path, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as pipe:
            path.rename(path.with_name(f"{channel}.{path.name}"))
            waiting = select.poll()
            waiting.register(pipe, select.POLLIN)
            while True:
                if waiting.poll(1000 * timeout_s):
                    pipe.read(4096)
                yield


class PostgresBell:
    """LISTEN and NOTIFY, which reach other hosts."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def ring(self, session: Session, channel: str) -> None:
        session.execute(func.pg_notify(channel, "").select())

    def rings(self, channel: str, timeout_s: float) -> Iterator[None]:
        import psycopg

        args, options = self._engine.dialect.create_connect_args(self._engine.url)
        while True:
            with (
                suppress(psycopg.OperationalError),
                psycopg.connect(*args, **{"connect_timeout": 5, **options}, autocommit=True) as connection,
            ):
                connection.execute(f'LISTEN "{channel}"')
                while True:
                    list(connection.notifies(timeout=timeout_s, stop_after=1))
                    yield
            time.sleep(min(timeout_s, 1))
            yield
