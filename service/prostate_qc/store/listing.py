"""DwiVerdict studies. Each query is served by an index, however many studies there are."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Text, bindparam, cast, exists, func, select
from sqlalchemy.orm import Session, undefer

from prostate_qc.results import Recommendation, Role
from prostate_qc.store.blinding import Sight
from prostate_qc.store.tables import Assessment, Scan, Study, T2Assessment, Visit

NEWEST_FIRST = (Study.last_received_at.desc(), Study.id.desc())
_BY_UID = select(Study).where(Study.study_uid == bindparam("uid"))


@dataclass(frozen=True)
class StudyFilter:
    """Exact matches; an empty value matches every study."""

    scanner: str | None = None
    patient_id: str | None = None
    accession_number: str | None = None
    recommendation: Recommendation | None = None


def with_uid(session: Session, study_uid: str) -> list[Study]:
    """More than one if patients share the UID."""
    return list(session.scalars(_BY_UID, {"uid": study_uid}))


def with_key(session: Session, key: str) -> Study | None:
    return session.scalar(select(Study).where(Study.key == key))


def newest(
    session: Session, wanted: StudyFilter, *, limit: int, offset: int = 0, sight: Sight
) -> list[Study]:
    """List a page of studies. A filter on the recommendation leaves out the hidden, lest it betray them."""
    page = select(Study.id).order_by(*NEWEST_FIRST)
    for name, value in vars(wanted).items():
        column = getattr(Study, name)
        if name == "recommendation" and (wanted.patient_id or wanted.accession_number):
            column = cast(column, Text)  # hides its index, or SQLite might walk it instead of the narrow one
        if value and name == "scanner":
            page = page.where(exists().where(Visit.study_id == Study.id, Visit.scanner == value))
        elif value:
            page = page.where(column == value)
    if wanted.recommendation:
        page = page.where(sight.seen)
    rows = select(Study).where(Study.id.in_(page.limit(limit).offset(offset))).order_by(*NEWEST_FIRST)
    return list(session.scalars(rows))


def last_acquired(session: Session, scanner: str, *, before: datetime) -> Study | None:
    """The scanner's latest exam by its own clock, whenever it arrived."""
    theirs = select(Study).where(Study.scanner == scanner, Study.acquired_at < before)
    return session.scalar(theirs.order_by(Study.acquired_at.desc(), Study.id.desc()).limit(1))


def history(session: Session, study: Study) -> list[Assessment]:
    """Every published result of the study, superseded or current, oldest first."""
    published = select(Assessment).where(
        Assessment.study_id == study.id, Assessment.published_at.is_not(None)
    )
    return list(
        session.scalars(published.order_by(Assessment.published_at).options(undefer(Assessment.document)))
    )


def revisions(session: Session, study_uids: Collection[str]) -> dict[str, int]:
    """For each known UID, a number that grows with every change to its studies."""
    query = select(Study.study_uid, func.sum(Study.revision)).where(Study.study_uid.in_(study_uids))
    return dict(session.execute(query.group_by(Study.study_uid)).all())


def last_change(session: Session) -> datetime | None:
    return session.scalar(select(func.max(Study.changed_at)))


def present_assessment_id(session: Session, scan: Scan) -> str:
    """Name the scan's current assessment or, if all were superseded, the last."""
    kind = T2Assessment if scan.role is Role.T2 else Assessment
    own = select(kind.id).filter_by(scan_id=scan.id)
    return session.scalars(own.order_by(kind.superseded_at.desc().nulls_first()).limit(1)).one()
