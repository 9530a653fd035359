"""Waking held requests when a study changes. One thread listens for all of them."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy.exc import SQLAlchemyError

from prostate_qc.store import listing, scanners
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.database import Store

LOOK_EVERY_S = 1.0  # for changes that ring no bell, such as an image arriving


@dataclass(eq=False)
class Watch:
    """`mark` stands for the state last seen. It starts unlike any, so no change can slip in unnoticed."""

    study_uid: str | None
    released: bool = False
    mark: object = field(default_factory=object)
    event: asyncio.Event = field(default_factory=asyncio.Event)

    async def changed(self, deadline: float) -> bool:
        """Wait for a likely change; False once the loop's clock is at `deadline`, or the service stops."""
        if self.released:
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self.event.wait()
        changed = self.event.is_set() and not self.released
        self.event.clear()
        return changed and asyncio.get_running_loop().time() < deadline


class Changes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._watches: set[Watch] = set()
        self._stopped = False

    def start(self) -> None:
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._listen, args=[loop], name="study-changes", daemon=True).start()

    def stop(self) -> None:
        """Let every held request answer now, as if its time were up."""
        self._stopped = True
        for watch in self._watches:
            watch.released = True
            watch.event.set()

    @contextmanager
    def watch(self, study_uid: str | None = None) -> Iterator[Watch]:
        """Watch one study, or all. Enter this before reading what may change."""
        watch = Watch(study_uid, released=self._stopped)
        self._watches.add(watch)
        try:
            yield watch
        finally:
            self._watches.remove(watch)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        for _ in self._store.bell.rings(STUDIES, LOOK_EVERY_S):
            if self._stopped:
                return
            if watches := self._watches.copy():
                marks = self._marks({watch.study_uid for watch in watches})
                for watch in watches:
                    if watch.mark != (mark := marks.get(watch.study_uid)):
                        watch.mark = mark
                        loop.call_soon_threadsafe(watch.event.set)

    def _marks(self, watched: set[str | None]) -> dict[str | None, object]:
        """Empty while the database is away, which wakes each request once to report that."""
        marks: dict[str | None, object] = {}
        with suppress(SQLAlchemyError), self._store.read() as session:
            shadow = scanners.in_shadow(session)  # a switch changes what may be shown, and no study
            if None in watched:
                marks[None] = (listing.last_change(session), shadow)
            if uids := [uid for uid in watched if uid is not None]:
                marks.update((uid, (mark, shadow)) for uid, mark in listing.revisions(session, uids).items())
        return marks


async def _changes(request: Request) -> Changes:
    return request.app.state.changes


Watcher = Annotated[Changes, Depends(_changes)]
