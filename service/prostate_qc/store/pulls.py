"""The studies that were asked of an archive: how the listener knows them, and how a pull resumes."""

from datetime import datetime, timedelta

from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.store.columns import Base, Json, now
from prostate_qc.store.database import upsert

# Some archives send under another AE title than they answer to, or from tape a good while after the request.
ANY_SENDER_FOR = timedelta(hours=1)


class Pull(Base):
    """One study that was asked for. `moved` holds the series that have come, and `done` says that is all."""

    __tablename__ = "pulls"

    study_uid: Mapped[str] = mapped_column(primary_key=True)
    archive_ae: Mapped[str]
    reports_wanted: Mapped[bool]
    asked_at: Mapped[datetime]
    moved: Mapped[list[str]] = mapped_column(Json(list[str]))
    done: Mapped[bool]


def note_request(
    session: Session, study_uid: str, archive_ae: str, moved: list[str], *, reports_wanted: bool, done: bool
) -> None:
    """Record how far the pull of a study has come, before any more of it is asked for."""
    state = {"archive_ae": archive_ae, "reports_wanted": reports_wanted, "asked_at": now()}
    state |= {"moved": moved, "done": done}
    first = upsert(session, Pull).values(study_uid=study_uid, **state)
    session.execute(first.on_conflict_do_update(index_elements=["study_uid"], set_=state))


def behind(session: Session, study_uid: str, sender: str, *, is_moved: bool) -> Pull | None:
    """Find the pull that an object answers, if any. It `is_moved` if it says that a C-MOVE sent it."""
    pull = session.get(Pull, study_uid)
    if pull and (sender == pull.archive_ae or is_moved):
        return pull
    return pull if pull and not pull.done and now() - pull.asked_at < ANY_SENDER_FOR else None
