"""Auditing reads. Clients poll, so repeats are merged, and no answer waits for the database's write lock."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import insert
from sqlalchemy.exc import SQLAlchemyError

from prostate_qc.store.access.audit import AuditEntry
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store

MERGE_FOR_S = 900.0
MOST_REMEMBERED = 50_000
WRITE_EVERY_S = 1.0

log = logging.getLogger(__name__)


class ViewLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._pending: list[dict[str, object]] = []
        self._noted: set[tuple[str, str, str | None]] = set()
        self._noted_since = time.monotonic()

    def note(self, actor: str, action: str, study_uids: Iterable[str | None]) -> None:
        with self._lock:
            if time.monotonic() - self._noted_since > MERGE_FOR_S or len(self._noted) > MOST_REMEMBERED:
                self._noted, self._noted_since = set(), time.monotonic()
            for uid in study_uids:
                if (actor, action, uid) not in self._noted:
                    self._noted.add((actor, action, uid))
                    self._pending.append(
                        {"at": now(), "actor": actor, "action": action, "study_instance_uid": uid}
                    )

    def write(self) -> None:
        """Store what is pending; if the database is away, keep it for the next time."""
        with self._lock:
            entries, self._pending = self._pending, []
        if not entries:
            return
        try:
            with self._store.write() as session:
                session.execute(insert(AuditEntry), entries)
        except SQLAlchemyError:
            log.warning("Could not write %d audit entries; trying again", len(entries))
            with self._lock:
                self._pending[:0] = entries

    @contextmanager
    def writing(self) -> Iterator[None]:
        stop = threading.Event()

        def keep_writing() -> None:
            while not stop.wait(WRITE_EVERY_S):
                self.write()
            self.write()

        thread = threading.Thread(target=keep_writing, name="view-log", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


async def _views(request: Request) -> ViewLog:
    return request.app.state.views


Views = Annotated[ViewLog, Depends(_views)]
