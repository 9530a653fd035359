"""Whether the service could assess an exam now. Storage counts as ready only if a write to it succeeds."""

from uuid import uuid4

from sqlalchemy.exc import SQLAlchemyError

from prostate_qc.store import heartbeats
from prostate_qc.store.database import Store


def readiness(store: Store) -> dict[str, bool]:
    """Tell which of the parts that an assessment needs are there. A heartbeat is the database's write."""
    try:
        with store.read() as session:
            alive = heartbeats.alive(session)
    except SQLAlchemyError:
        alive = []
    ready = {str(process.role) for process in alive if process.ready}
    roles = {role: role in ready for role in ("listener", "preprocess", "inference")}
    has_room = can_write(store) and store.files.free_mb() >= store.settings.min_free_mb
    return {"database": bool(alive), **roles, "disk": has_room}


def can_write(store: Store) -> bool:
    """Take a small file the way of a received image, and delete it. Each role has its own mount to prove."""
    name = f"{uuid4().hex}.partial"
    draft, placed = store.files.incoming / name, store.files.root / name
    try:
        try:
            draft.write_bytes(b"probe")
            draft.rename(placed)
            placed.unlink()
        finally:
            draft.unlink(missing_ok=True)
    except OSError:
        return False
    return True
