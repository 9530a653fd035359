"""The audit trail: who sent, viewed, labelled and changed what. It names studies by UID, never patients."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.store.columns import Base, now


class AuditEntry(Base):
    __tablename__ = "audit"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now, index=True)
    actor: Mapped[str] = mapped_column(index=True)
    action: Mapped[str] = mapped_column(index=True)
    study_instance_uid: Mapped[str | None] = mapped_column(index=True)
    detail: Mapped[str] = mapped_column(default="")


def record(
    session: Session, actor: str, action: str, *, study_uid: str | None = None, detail: str = ""
) -> None:
    """Add an entry to the caller's transaction, so that it stands or falls with the deed."""
    session.add(AuditEntry(actor=actor, action=action, study_instance_uid=study_uid, detail=detail))


def forget(session: Session, study_uids: Collection[str]) -> None:
    """Keep who acted and when, but nothing that leads back to these studies."""
    theirs = AuditEntry.study_instance_uid.in_(study_uids)
    session.execute(update(AuditEntry).where(theirs).values(study_instance_uid=None, detail="erased"))


def entries(
    session: Session,
    *,
    actor: str | None = None,
    action: str | None = None,
    study_uid: str | None = None,
    limit: int,
    offset: int = 0,
) -> list[AuditEntry]:
    """Newest first."""
    wanted = {"actor": actor, "action": action, "study_instance_uid": study_uid}
    query = select(AuditEntry).filter_by(**{name: value for name, value in wanted.items() if value})
    return list(session.scalars(query.order_by(AuditEntry.id.desc()).limit(limit).offset(offset)))
