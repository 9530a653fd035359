"""The process in which a worker's jobs run, so that a crash or a hang in native code costs only that process.

The worker sends one JSON line for each job and reads one `Reply`. Run as a module, this is the other end.
"""

import json
import math
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from errno import EDQUOT, ENOSPC
from multiprocessing.connection import wait
from typing import Any, Literal

import psutil
from pydantic import SecretStr
from sqlalchemy.exc import OperationalError

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.runtime.logs import log, start_logging
from prostate_qc.pipeline.runtime.stopwatch import Stopwatch
from prostate_qc.results import Value
from prostate_qc.settings import Settings
from prostate_qc.store.database import Store

START_DEADLINE_S = 300
TICK_S = 0.5
STUCK_AFTER = 1 / 6  # of a job's deadline
PATIENCE = 30  # deadlines by the clock, for a job that hangs in a way that looks like waiting for its turn
# glibc would hand each large array back to the system, and take a page fault for every page of the next.
REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class Reply(Value):
    """`postponed` is no fault of the job's: the database or the disk is unavailable.

    An error that nobody foresaw `spoils` the sandbox, which is replaced: after one, CUDA fails every call.
    """

    outcome: Literal["done", "postponed", "failed"]
    cause: str = ""
    spoils: bool = False


class Sandbox:
    def __init__(self, role: str, settings: Settings) -> None:
        self._role, self._settings = role, settings
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> Reply:
        """Start the process, and return once the role's libraries and models are loaded."""
        self.stop()
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, self._role]
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), env=REUSE_MEMORY | os.environ)
            self._pid = self._process.pid
        reply = self._ask(self._settings.model_dump(), START_DEADLINE_S)
        if reply.outcome != "done":
            self.stop()
        return reply

    def run(self, job: str, args: Sequence[object], if_stuck: Callable[[], None]) -> Reply:
        """Run a job to its end or its deadline. `if_stuck` is called once, if it takes far too long."""
        return self._ask([job, *args], self._settings.job_deadline_s, if_stuck)

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            self._socket.close()

    def _ask(self, request: object, deadline_s: float, if_stuck: Callable[[], None] | None = None) -> Reply:
        reply = Reply(outcome="failed", cause="its process crashed", spoils=True)
        with suppress(OSError, ValueError, psutil.NoSuchProcess):  # it died, or `stop` was called meanwhile
            self._socket.sendall(json.dumps(request, default=_plain).encode() + b"\n")
            if not self._answers_in_time(deadline_s, if_stuck):
                reply = Reply(
                    outcome="failed", cause=f"it did not finish within {deadline_s:g} s", spoils=True
                )
            elif line := self._replies.readline():
                reply = Reply.model_validate_json(line)
        if reply.spoils:
            self.stop()
        return reply

    def _answers_in_time(self, deadline_s: float, if_stuck: Callable[[], None] | None) -> bool:
        stopwatch = Stopwatch(self._pid)
        while not wait([self._socket], TICK_S):
            stopwatch.tick()
            if stopwatch.own_s > deadline_s or stopwatch.wall_s > PATIENCE * deadline_s:
                return False
            if if_stuck and stopwatch.own_s > STUCK_AFTER * deadline_s:
                if_stuck()
                if_stuck = None
        return True


def _plain(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def _load(role: str, store: Store) -> object:
    if role == "inference":
        from prostate_qc.pipeline.jobs.inference import Inference

        return Inference(store)
    from prostate_qc.pipeline.jobs.preprocess import Preprocess

    return Preprocess(store)


def _attempt(name: str, work: Callable[..., object], *args: object) -> Reply:
    try:
        work(*args)
    except ProstateQCError as error:
        return Reply(outcome="failed", cause=str(error).rstrip("."))
    except Exception as error:
        if isinstance(error, OperationalError) or getattr(error, "errno", None) in (ENOSPC, EDQUOT):
            return Reply(outcome="postponed", cause="the database or the disk is unavailable")
        log.exception("A job raised an error", extra={"job": name})
        text = f": {error}" if name == "start" else ""  # later, it might quote a patient's header
        return Reply(outcome="failed", cause=f"it raised {type(error).__name__}{text}", spoils=True)
    return Reply(outcome="done")


def _serve(role: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the worker decides when this ends
    worker = socket.socket(fileno=0)
    requests = map(json.loads, worker.makefile("rb"))
    settings = Settings(**next(requests))
    start_logging(role, settings.log_level)
    loaded: list[Any] = []

    def answer(reply: Reply) -> None:
        worker.sendall(reply.model_dump_json().encode() + b"\n")

    answer(_attempt("start", lambda: loaded.append(_load(role, Store(settings)))))
    for job, *args in requests:
        signal.alarm(math.ceil(PATIENCE * settings.job_deadline_s) + 5)  # even if the worker is gone
        answer(_attempt(job, getattr(loaded[0], job), *args))
        signal.alarm(0)


if __name__ == "__main__":
    with suppress(ConnectionError, StopIteration):
        _serve(sys.argv[1])
