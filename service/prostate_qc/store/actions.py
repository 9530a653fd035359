"""What staff did about the verdict on a scan."""

from datetime import datetime
from enum import StrEnum
from itertools import pairwise

from sqlalchemy import ForeignKey, delete, select
from sqlalchemy.orm import Mapped, Session, mapped_column, relationship

from prostate_qc.assess.exam import fault_of
from prostate_qc.results import Purpose, Recommendation, ScanDocument, StudyDocument
from prostate_qc.store import scans
from prostate_qc.store.access import audit
from prostate_qc.store.blinding import Sight
from prostate_qc.store.columns import Base, now
from prostate_qc.store.database import upsert
from prostate_qc.store.tables import Scan, Study

SERVICE = "prostate-qc"  # the actor of what is recorded unasked


class StaffAction(StrEnum):
    RESCANNED = "rescanned"
    WENT_ON = "went_on"


class WentOnReason(StrEnum):
    """Why staff went on without a repeat."""

    LOOKS_DIAGNOSTIC = "looks_diagnostic"
    RADIOLOGIST_DECIDED = "radiologist_decided"
    PATIENT_UNABLE = "patient_unable"
    REPEAT_WOULD_NOT_HELP = "repeat_would_not_help"
    NO_TIME = "no_time"


class Action(Base):
    """One for each scan: a second click corrects the first, and the audit trail keeps both.

    `recommendation` is the verdict that staff acted on. An `automatic` one was recorded when a repeat came.
    """

    __tablename__ = "actions"

    scan_id: Mapped[int] = mapped_column(ForeignKey("scans.id", ondelete="CASCADE"), primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    recommendation: Mapped[Recommendation]
    action: Mapped[StaffAction]
    reason: Mapped[WentOnReason | None]
    actor: Mapped[str]
    automatic: Mapped[bool] = mapped_column(default=False)
    at: Mapped[datetime]

    scan: Mapped[Scan] = relationship(lazy="joined")


class RepeatedScan(Base):
    """A scan whose repeat has been noticed. That happens once, so a rescan that staff undo stays undone."""

    __tablename__ = "repeated_scans"

    scan_id: Mapped[int] = mapped_column(ForeignKey("scans.id", ondelete="CASCADE"), primary_key=True)


def record(
    session: Session,
    scan: Scan,
    recommendation: Recommendation,
    action: StaffAction,
    reason: WentOnReason | None = None,
    *,
    actor: str | None = None,
) -> Action:
    """Record what was done about a scan, in place of what was recorded before. No `actor` means unasked."""
    values: dict[str, object] = {
        "recommendation": recommendation,
        "action": action,
        "reason": reason,
        "at": now(),
    }
    values |= {"actor": actor or SERVICE, "automatic": actor is None}
    first = upsert(session, Action).values(scan_id=scan.id, study_id=scan.study_id, **values)
    session.execute(first.on_conflict_do_update(index_elements=["scan_id"], set_=values))
    audit.record(session, actor or SERVICE, action, study_uid=scan.study.study_uid, detail=reason or "")
    return session.get_one(Action, scan.id, populate_existing=True)


def undo(session: Session, scan: Scan, *, actor: str) -> None:
    """Forget what was recorded about a scan, if anything was."""
    if action := session.scalar(delete(Action).filter_by(scan_id=scan.id).returning(Action.action)):
        audit.record(session, actor, "action_undone", study_uid=scan.study.study_uid, detail=action)


def record_repeats(session: Session, study: Study, document: StudyDocument) -> None:
    """Record a rescan for each scan that was not accepted, and has since been made again.

    Where staff saw no verdict, as in shadow mode or an archive, a repeat is no answer to one.
    """
    kinds: dict[Purpose | None, list[ScanDocument]] = {
        None: [t2 for t2 in document.t2_checks if not t2.makeshift]
    }
    for attempt in document.assessments:
        kinds.setdefault(attempt.purpose, []).append(attempt)
    if study.pulled or all(len(alike) < 2 for alike in kinds.values()):
        return
    rows = {scan.series_uid: scan for scan in scans.of_study(session, study.id)}
    is_seen = Sight.of_anyone(session).sees(study)
    for alike in kinds.values():
        judged = [
            (rows[fault_of(each).series_uid], each.recommendation) for each in alike if each.recommendation
        ]
        if len(document.scanners) > 1:  # two consoles' clocks need not agree
            judged.sort(key=lambda each: each[0].received_at)
        for (scan, verdict), (repeat, _) in pairwise(judged):
            if _is_first_noticed(session, scan) and is_seen and verdict != Recommendation.ACCEPT:
                said = session.get(Action, scan.id)
                if said is None or (said.action is StaffAction.WENT_ON and said.at < repeat.received_at):
                    record(session, scan, verdict, StaffAction.RESCANNED)


def of_study(session: Session, study_id: int) -> list[Action]:
    """List what was done about a study's scans, oldest first."""
    return list(session.scalars(select(Action).where(Action.study_id == study_id).order_by(Action.at)))


def _is_first_noticed(session: Session, repeated: Scan) -> bool:
    noticed = upsert(session, RepeatedScan).values(scan_id=repeated.id).on_conflict_do_nothing()
    return session.scalar(noticed.returning(RepeatedScan.scan_id)) is not None
