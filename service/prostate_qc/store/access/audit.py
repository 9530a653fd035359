"""The audit trail: who sent, viewed, labelled and changed what. It names studies by UID, never patients."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time

from sqlalchemy import Select, func, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.store import search
from prostate_qc.store.columns import Base, now
from prostate_qc.store.tables import Study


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


@dataclass(frozen=True)
class Question:
    """Which entries are wanted; an empty value matches all. The days are the site's, and both count.

    `patient` is part of a name, ID or accession number. Patients who share a study UID share its entries.
    """

    actor: str | None = None
    action: str | None = None
    study_uid: str | None = None
    patient_id: str | None = None
    patient: str | None = None
    since: date | None = None
    until: date | None = None


def matching(wanted: Question) -> Select[AuditEntry]:
    """Select the entries that answer a question, newest first."""
    exact = {"actor": wanted.actor, "action": wanted.action, "study_instance_uid": wanted.study_uid}
    query = select(AuditEntry).filter_by(**{name: value for name, value in exact.items() if value})
    of_studies = []
    if wanted.patient_id:
        of_studies.append(Study.patient_id == wanted.patient_id)
    if wanted.patient and wanted.patient.strip():
        of_studies.append(Study.id.in_(search.matching(wanted.patient)))
    if of_studies:
        query = query.where(AuditEntry.study_instance_uid.in_(select(Study.study_uid).where(*of_studies)))
    if wanted.since:
        query = query.where(AuditEntry.at >= _moment(wanted.since, time.min))
    if wanted.until:
        query = query.where(AuditEntry.at <= _moment(wanted.until, time.max))
    return query.order_by(AuditEntry.id.desc())


def actions(session: Session) -> list[str]:
    """List the kinds of action that occur, by stepping through their index rather than reading all of it."""
    found = [""]
    while after := session.scalar(select(func.min(AuditEntry.action)).where(AuditEntry.action > found[-1])):
        found.append(after)
    return found[1:]


def _moment(day: date, at: time) -> datetime:
    """Give a time of day at the site, within the years that every time zone can express."""
    return datetime.combine(min(max(day, date(1971, 1, 1)), date(9998, 1, 1)), at).astimezone()
