"""What a role does over and over: chores in threads of their own, first among them its heartbeat."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from sqlalchemy.exc import OperationalError, SQLAlchemyError

from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.store import heartbeats
from prostate_qc.store.database import Store
from prostate_qc.store.heartbeats import ServiceRole
from prostate_qc.store.upkeep.readiness import can_write


@contextmanager
def surviving(chore: str) -> Iterator[None]:
    """Log a failure and go on: the chore will come round again."""
    try:
        yield
    except OperationalError:
        log.warning("The database is unavailable", extra={"chore": chore})
    except Exception:
        log.exception("A chore failed", extra={"chore": chore})


def wait_for(stop: threading.Event) -> None:
    """Wait in turns: a signal that lands on another thread is handled only when the main thread wakes."""
    while not stop.wait(0.5):
        pass


def in_background(work: Callable[[], object]) -> None:
    """Do the work in a thread that does not keep the process alive."""
    threading.Thread(target=work, daemon=True).start()


def every(interval_s: float, chore: Callable[[], object]) -> None:
    """Do a chore now, and again this long after each time, in the background."""

    def repeat() -> None:
        while True:
            with surviving(chore.__name__):
                chore()
            time.sleep(interval_s)

    in_background(repeat)


@contextmanager
def heartbeat(store: Store, role: ServiceRole, is_ready: Callable[[], bool]) -> Iterator[str]:
    """Tell the other roles that this process lives, and yield the name that they know it by."""
    process = f"{role}-{os.getpid()}-{uuid4().hex[:8]}"
    leaving = threading.Event()

    def beat() -> None:
        ready = is_ready() and can_write(store)
        with store.write() as session:
            if not leaving.is_set():
                heartbeats.beat(session, process, role, ready=ready)

    beat()
    every(heartbeats.BEAT_S, beat)
    log.info("Ready", extra={"pid": os.getpid()})
    try:
        yield process
    finally:
        leaving.set()
        with suppress(SQLAlchemyError), store.write() as session:
            heartbeats.leave(session, process)
