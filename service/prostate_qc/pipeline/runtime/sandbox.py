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
from collections.abc import Callable
from contextlib import suppress
from errno import EDQUOT, ENOSPC
from typing import Any, Literal

from pydantic import SecretStr
from sqlalchemy.exc import OperationalError

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.runtime.logs import log, start_logging
from prostate_qc.results import Value
from prostate_qc.settings import Settings
from prostate_qc.store.database import Store

START_DEADLINE_S = 300
# glibc would hand each large array back to the system, and take a page fault for every page of the next.
REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class Reply(Value):
    """`postponed` is no fault of the job's: the database or the disk is unavailable."""

    outcome: Literal["done", "postponed", "failed"]
    cause: str = ""


class Sandbox:
    def __init__(self, role: str, settings: Settings) -> None:
        self._role, self._settings = role, settings
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> Reply:
        """Returns once the role's libraries and models are loaded."""
        self.stop()
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, self._role]
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), env=REUSE_MEMORY | os.environ)
        reply = self._ask(self._settings.model_dump(), START_DEADLINE_S)
        if reply.outcome != "done":
            self.stop()
        return reply

    def run(self, job: str, *args: object) -> Reply:
        return self._ask([job, *args], self._settings.job_deadline_s)

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            self._socket.close()

    def _ask(self, request: object, deadline_s: float) -> Reply:
        cause = "its process crashed"
        try:
            self._socket.settimeout(deadline_s)
            self._socket.sendall(json.dumps(request, default=_plain).encode() + b"\n")
            if line := self._replies.readline():
                return Reply.model_validate_json(line)
        except TimeoutError:
            cause = f"it did not finish within {deadline_s:g} s"
        except OSError:
            pass
        self.stop()
        return Reply(outcome="failed", cause=cause)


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
        return Reply(outcome="failed", cause=f"it raised {type(error).__name__}{text}")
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
        signal.alarm(math.ceil(settings.job_deadline_s) + 5)  # ends a hang even if the worker is gone
        answer(_attempt(job, getattr(loaded[0], job), *args))
        signal.alarm(0)


if __name__ == "__main__":
    with suppress(ConnectionError, StopIteration):
        _serve(sys.argv[1])
