"""Finding and ordering studies. No query reads the rows of studies that it does not return.

A study's row holds its document and is large, so each filter is a set of ids from a narrow table or an index.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from sqlalchemy import ColumnElement, Select, SQLColumnExpression, Text, bindparam, cast, exists, func, select
from sqlalchemy.orm import Session, undefer

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.results import CheckStatus, Recommendation, Role
from prostate_qc.store import search
from prostate_qc.store.blinding import Sight
from prostate_qc.store.outcomes import Outcome
from prostate_qc.store.tables import Assessment, Figure, Scan, Study, T2Assessment, Visit

SCANNED = "scanned"  # the one order that is not a check's code
FEW = 2000  # up to so many matches are sorted among themselves; more are met soon along the order's index
SCANS_IN_A_STUDY = 4  # seldom more, so one query mostly fills a page
NEWEST_FIRST = (Study.last_received_at.desc(), Study.id.desc())
_BY_UID = select(Study).where(Study.study_uid == bindparam("uid"))


@dataclass(frozen=True)
class StudyFilter:
    """Which studies to list, and in what order. An empty value matches every study.

    `sort` puts the worst figure or the latest scan first, unless `reverse`; without it, the latest image.
    """

    scanner: str | None = None
    patient_id: str | None = None
    accession_number: str | None = None
    recommendation: Recommendation | None = None
    search: str | None = None
    any_scan: Recommendation | None = None
    scanned_from: date | None = None
    scanned_to: date | None = None
    fault: str | None = None
    fault_status: CheckStatus | None = None
    pi_qual: int | None = None
    sort: str | None = None
    reverse: bool = False


def with_uid(session: Session, study_uid: str) -> list[Study]:
    """List the studies with this UID: more than one if patients share it."""
    return list(session.scalars(_BY_UID, {"uid": study_uid}))


def with_key(session: Session, key: str) -> Study | None:
    """Find a study by the key in its page's address."""
    return session.scalar(select(Study).where(Study.key == key))


def studies(
    session: Session, wanted: StudyFilter, sight: Sight, *, limit: int, offset: int = 0
) -> list[Study]:
    """List a page of studies."""
    ids = ordered_ids(session, wanted, sight, offset + limit)[offset:]
    rows = {row.id: row for row in session.scalars(select(Study).where(Study.id.in_(ids)))}
    return [rows[each] for each in ids if each in rows]


def ordered_ids(session: Session, wanted: StudyFilter, sight: Sight, count: int) -> list[int]:
    """List the ids of the first `count` studies. Those without the figure, or with it hidden, come last."""
    newest = select(Study.id).where(*_conditions(wanted, sight)).order_by(*NEWEST_FIRST)
    if not wanted.sort:
        return list(session.scalars(newest.limit(count)))
    matches = session.scalars(newest.limit(FEW + count)).all()
    if len(matches) < FEW + count:
        ranked = _ranked(wanted, sight, cast(Figure.code, Text)).where(Study.id.in_(matches))
    else:
        ranked = _ranked(wanted, sight, Figure.code).where(*_conditions(wanted, sight))
    most = SCANS_IN_A_STUDY * count
    while len(found := session.scalars(ranked.limit(most)).all()) == most and len(set(found)) < count:
        most *= SCANS_IN_A_STUDY
    return list(dict.fromkeys([*found, *matches]))[:count]


def neighbour(session: Session, wanted: StudyFilter, sight: Sight, study: Study, step: int) -> Study | None:
    """Find the study `step` places further down the list. One that has left the list leads to its top."""
    count = FEW // 10
    while study.id not in (ids := ordered_ids(session, wanted, sight, count))[:-1] and len(ids) == count:
        count *= 20
    at = ids.index(study.id) + step if study.id in ids else 0
    return session.get(Study, ids[at]) if 0 <= at < len(ids) else None


def history(session: Session, study: Study) -> list[Assessment]:
    """List every published result of the study, superseded or current, oldest first."""
    published = select(Assessment).where(
        Assessment.study_id == study.id, Assessment.published_at.is_not(None)
    )
    return list(
        session.scalars(published.order_by(Assessment.published_at).options(undefer(Assessment.document)))
    )


def present_assessment_id(session: Session, scan: Scan) -> str:
    """Name the scan's current assessment or, if all were superseded, the last."""
    kind = T2Assessment if scan.role is Role.T2 else Assessment
    own = select(kind.id).filter_by(scan_id=scan.id)
    return session.scalars(own.order_by(kind.superseded_at.desc().nulls_first()).limit(1)).one()


def revisions(session: Session, study_uids: Collection[str]) -> dict[str, int]:
    """Give for each known UID a number that grows with every change to its studies."""
    query = select(Study.study_uid, func.sum(Study.revision)).where(Study.study_uid.in_(study_uids))
    return dict(session.execute(query.group_by(Study.study_uid)).all())


def last_change(session: Session) -> datetime | None:
    """Tell when any study last changed."""
    return session.scalar(select(func.max(Study.changed_at)))


def _conditions(wanted: StudyFilter, sight: Sight) -> Iterator[ColumnElement[bool]]:
    """Write the filter as conditions on `Study`. One on a verdict leaves out the hidden, lest it tell."""
    if wanted.patient_id:
        yield Study.patient_id == wanted.patient_id
    if wanted.accession_number:
        yield Study.accession_number == wanted.accession_number
    if wanted.recommendation:  # the cast hides this index, or SQLite might walk it instead of a narrow one
        is_narrow = wanted.patient_id or wanted.accession_number
        yield (
            cast(Study.recommendation, Text) if is_narrow else Study.recommendation
        ) == wanted.recommendation
    for ids in _id_sets(wanted):
        yield (Study.id + 0).in_(ids)  # the sum keeps SQLite on the order's index, and off the rows
    if wanted.scanner or not wanted.patient_id:  # a study that was moved to another patient ID has no visit
        yield exists().where(Visit.study_id == Study.id, *_on_scanner(Visit, wanted))
    if wanted.recommendation or wanted.any_scan or wanted.fault or wanted.fault_status or wanted.pi_qual:
        yield sight.seen


def _id_sets(wanted: StudyFilter) -> Iterator[Select[int]]:
    if wanted.search and wanted.search.strip():
        yield search.matching(wanted.search)
    if wanted.scanned_from or wanted.scanned_to:
        first = datetime.combine(wanted.scanned_from or date.min, time.min)
        last = datetime.combine(wanted.scanned_to or date.max, time.max)
        yield select(Visit.study_id).where(Visit.scanned_at.between(first, last), *_on_scanner(Visit, wanted))
    if wanted.pi_qual:
        yield select(Outcome.study_id).filter_by(pi_qual=wanted.pi_qual)
    scans = select(Scan.study_id).where(~Scan.retired, *_on_scanner(Scan, wanted))
    if wanted.any_scan:
        yield scans.where(Scan.recommendation == wanted.any_scan)
    if wanted.fault or wanted.fault_status:
        statuses = [wanted.fault_status] if wanted.fault_status else [CheckStatus.FAIL, CheckStatus.MARGINAL]
        codes = [wanted.fault] if wanted.fault else list(catalogue())
        yield scans.join(Figure).where(Figure.code.in_(codes), Figure.status.in_(statuses))


def _ranked(wanted: StudyFilter, sight: Sight, code: SQLColumnExpression[str]) -> Select[int]:
    """Select a study's id once for each of its scans, in order. A cast of `code` avoids the order's index."""
    scans = select(Scan.study_id).join(Study).where(~Scan.retired, *_on_scanner(Scan, wanted))
    column: Any = Scan.scanned_at
    is_falling = not wanted.reverse
    if wanted.sort and wanted.sort != SCANNED:
        scans = scans.join(Figure).where(code == wanted.sort, sight.seen)
        column, is_falling = Figure.value, catalogue()[wanted.sort].worse_above != wanted.reverse
    return scans.where(column.is_not(None)).order_by(column.desc() if is_falling else column, Scan.id.desc())


def _on_scanner(table: type[Scan] | type[Visit], wanted: StudyFilter) -> list[ColumnElement[bool]]:
    return [table.scanner == wanted.scanner] if wanted.scanner else []
