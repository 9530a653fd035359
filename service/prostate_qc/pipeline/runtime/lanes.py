"""A worker's sandboxes. One does all the work; a spare opens only while a job is stuck in the first."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.runtime.chores import in_background, surviving
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.pipeline.runtime.sandbox import Reply, Sandbox
from prostate_qc.settings import Settings

TRIES = 2
PAUSE_S = 2.0


class Lanes:
    """`set_width` tells the queue how many jobs this worker can take at once."""

    def __init__(self, role: str, settings: Settings, set_width: Callable[[int], None]) -> None:
        self._role, self._settings, self._set_width = role, settings, set_width
        self._sandboxes = [Sandbox(role, settings)]
        self._free: SimpleQueue[Sandbox] = SimpleQueue()
        self._one_spare, self._handing_over = threading.Lock(), threading.Lock()
        self._replaced: Sandbox | None = None
        self._is_closed = False
        self.can_start = True

    def open(self) -> None:
        """Start the first sandbox. Raises if it cannot start, as with a wrong `bundle` or `device`."""
        for _ in range(TRIES):
            while (reply := self._sandboxes[0].start()).outcome == "postponed":
                time.sleep(PAUSE_S)
            if reply.outcome == "done":
                return self._free.put(self._sandboxes[0])
        raise ProstateQCError(f"The {self._role} role cannot start: {reply.cause}.")

    def close(self) -> None:
        self._is_closed = True
        for sandbox in self._sandboxes:
            sandbox.stop()

    def mend(self) -> None:
        """Start again an idle sandbox that has died, so that the next exam need not wait for that."""
        with suppress(Empty):
            sandbox = self._free.get_nowait()
            try:
                self.can_start = sandbox.is_alive
                self._revive(sandbox)
            finally:
                self._free.put(sandbox)

    def run(self, job: str, *args: object) -> Reply:
        """Try the job twice. A missing database, a full disk or a failed start is not held against it."""
        with self._lane() as (sandbox, if_stuck):
            failures = 0
            while True:
                self._revive(sandbox)
                reply = sandbox.run(job, args, if_stuck)
                if reply.outcome == "done":
                    return reply
                log.warning(f"Try {reply.outcome}", extra={"job": job, "cause": reply.cause})
                failures += reply.outcome == "failed" and not self._is_closed
                if failures == TRIES:
                    return reply
                if reply.outcome == "postponed":
                    time.sleep(PAUSE_S)

    def _revive(self, sandbox: Sandbox) -> None:
        while not sandbox.is_alive:
            if self._is_closed or (reply := sandbox.start()).outcome != "done":
                self.can_start = False
                if not self._is_closed:
                    log.error("The sandbox cannot start", extra={"cause": reply.cause})
                time.sleep(PAUSE_S)
        self.can_start = True

    @contextmanager
    def _lane(self) -> Iterator[tuple[Sandbox, Callable[[], None]]]:
        """Lend a sandbox, and what to call if a job is stuck in it."""
        sandbox, finished = self._free.get(), threading.Event()
        try:
            yield sandbox, lambda: in_background(lambda: self._stand_in(sandbox, finished))
        finally:
            with self._handing_over:
                finished.set()
                if sandbox is not self._replaced:
                    self._free.put(sandbox)

    def _stand_in(self, busy: Sandbox, finished: threading.Event) -> None:
        """Let a spare take the place of a stuck job's sandbox, for good."""
        with self._one_spare:
            if finished.is_set():
                return
            self._sandboxes.append(spare := Sandbox(self._role, self._settings))
            has_started = spare.start().outcome == "done"
            with self._handing_over:
                self._replaced = busy if has_started and not finished.is_set() else None
            if self._replaced:
                self._free.put(spare)
                with surviving("widen the queue"):
                    self._set_width(2)
                finished.wait()
                with surviving("narrow the queue"):
                    self._set_width(1)
            self._sandboxes.remove(surplus := self._replaced or spare)
            surplus.stop()
