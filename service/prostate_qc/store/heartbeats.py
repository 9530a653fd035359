"""Which roles are alive. Times are the database's, so the hosts' clocks need not agree."""

import os
import socket
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path

import psutil
from sqlalchemy import delete, func, select, type_coerce
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.store.columns import Base, UtcDateTime, now
from prostate_qc.store.database import Store, upsert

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
    """The same for processes that can see each other. Two containers differ even if they share a name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.is_symlink() else ''}"


def beat(session: Session, process: str, role: ServiceRole, *, ready: bool) -> None:
    state = {"ready": ready, "seen_at": _clock(session)}
    first = upsert(session, Heartbeat).values(
        process=process, role=role, host=this_host(), pid=os.getpid(), **state
    )
    session.execute(first.on_conflict_do_update(index_elements=["process"], set_=state))


def leave(session: Session, process: str) -> None:
    session.execute(delete(Heartbeat).where(Heartbeat.process == process))


def forget_dead(session: Session) -> None:
    session.execute(delete(Heartbeat).where(Heartbeat.seen_at <= _clock(session) - DEAD_AFTER))


def alive(session: Session) -> list[Heartbeat]:
    """A death on this host is seen at once; one elsewhere when the heartbeat has faded."""
    recent = session.scalars(select(Heartbeat).where(Heartbeat.seen_at > _clock(session) - DEAD_AFTER))
    here = this_host()
    return [process for process in recent if process.host != here or _is_running(process.pid)]


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def readiness(store: Store) -> dict[str, bool]:
    """Whether each part that an assessment needs is there."""
    try:
        with store.read() as session:
            ready = {"database"} | {str(process.role) for process in alive(session) if process.ready}
    except SQLAlchemyError:
        ready = set()
    parts = {part: part in ready for part in ("database", "listener", "preprocess", "inference")}
    return parts | {"disk": store.files.free_mb() >= store.settings.min_free_mb}


def _clock(session: Session) -> datetime:
    if session.get_bind().dialect.name == "sqlite":
        return now()
    return session.execute(select(type_coerce(func.timezone("UTC", func.now()), UtcDateTime))).scalar_one()
