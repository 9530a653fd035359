"""Which roles are alive. Times are the database's, so the hosts' clocks need not agree."""

import os
import socket
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path

import psutil
from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.store.columns import Base
from prostate_qc.store.database import shared_clock, upsert

BEAT_S = 2.0
DEAD_AFTER = timedelta(seconds=10)


class ServiceRole(StrEnum):
    LISTENER = "listener"
    PREPROCESS = "preprocess"
    INFERENCE = "inference"
    API = "api"


class Heartbeat(Base):
    """A process that is alive but not `ready`, as while its models load, keeps its jobs."""

    __tablename__ = "heartbeats"

    process: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[ServiceRole]
    host: Mapped[str]
    pid: Mapped[int]
    ready: Mapped[bool]
    seen_at: Mapped[datetime]


def this_host() -> str:
    """Name the processes that can see each other. Two containers differ even if they share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.is_symlink() else ''}"


def beat(session: Session, process: str, role: ServiceRole, *, ready: bool) -> None:
    """Record that a process lives now."""
    state = {"ready": ready, "seen_at": shared_clock(session)}
    first = upsert(session, Heartbeat).values(
        process=process, role=role, host=this_host(), pid=os.getpid(), **state
    )
    session.execute(first.on_conflict_do_update(index_elements=["process"], set_=state))


def leave(session: Session, process: str) -> None:
    """Record that a process has stopped."""
    session.execute(delete(Heartbeat).where(Heartbeat.process == process))


def forget_dead(session: Session) -> None:
    """Delete the heartbeats that have faded."""
    session.execute(delete(Heartbeat).where(~_is_recent(session)))


def alive(session: Session) -> list[Heartbeat]:
    """List the living. A death on this host is seen at once; one elsewhere when its heartbeat has faded."""
    recent = session.scalars(select(Heartbeat).where(_is_recent(session)))
    here = this_host()
    return [process for process in recent if process.host != here or _is_running(process.pid)]


def _is_recent(session: Session) -> ColumnElement[bool]:
    """A beat from the future was made before the clock was set back, and proves nothing now."""
    at = shared_clock(session)
    return Heartbeat.seen_at.between(at - DEAD_AFTER, at + DEAD_AFTER)


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
