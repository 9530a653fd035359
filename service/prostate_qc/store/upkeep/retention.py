"""Deleting pixels when their time is over. Verdicts, labels and support scans stay.

Deleting cannot be undone, so two things have to be sure. The period is the longest that any role was given,
and only `apply_settings` shortens it. And it must be over both by the calendar and by the time that the
service has been running, which no step of a clock can move.
"""

import logging
import shutil
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import ColumnElement, ForeignKey, and_, delete, func, literal, or_, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.results import StudyState
from prostate_qc.settings import Settings
from prostate_qc.store.access import audit
from prostate_qc.store.columns import Base, now
from prostate_qc.store.database import Store, shared_clock, upsert
from prostate_qc.store.tables import Assessment, Instance, Study, lock_study

PERIODS = ("retention_days", "ignored_retention_days")

log = logging.getLogger(__name__)


class Retention(Base):
    """One row: the periods in force, and how long the service had been running at `counted_at`."""

    __tablename__ = "retention"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False, default=1)
    retention_days: Mapped[float]
    ignored_retention_days: Mapped[float]
    running_s: Mapped[float] = mapped_column(default=0)
    counted_at: Mapped[datetime] = mapped_column(default=now)


class PixelAge(Base):
    """How long the service had been running when a study was first seen to have `received` objects."""

    __tablename__ = "pixel_ages"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True)
    received: Mapped[int]
    since_s: Mapped[float]


@dataclass(frozen=True)
class Periods:
    """How long pixels are kept: those of an `ignored` study, and all others."""

    retention_days: float
    ignored_retention_days: float

    @classmethod
    def longest(cls, *sources: Retention | Settings | None) -> "Periods":
        """Take each period from whichever source keeps pixels longest."""
        return cls(*(max(getattr(source, name) for source in sources if source) for name in PERIODS))


def in_force(session: Session, settings: Settings) -> Periods:
    """Give the periods by which a role with these settings deletes."""
    return Periods.longest(session.get(Retention, 1), settings)


def record_settings(store: Store) -> None:
    """Put a role's periods in force if the site chose them and they are longer; warn if they are shorter."""
    settings = store.settings
    with store.write() as session:
        row = _locked(session, settings)
        for name in PERIODS:
            wanted, kept = getattr(settings, name), getattr(row, name)
            if wanted > kept and name in settings.model_fields_set:
                setattr(row, name, wanted)
            elif wanted < kept:
                log.warning(
                    f"{name} is {wanted:g} here, but {kept:g} stays in force: "
                    "only `prostate-qc retention --apply` shortens it"
                )


def count_running_time(store: Store, measured_s: float) -> None:
    """Add the time since the last count, and note the studies that have received images in it.

    `measured_s` is the caller's own measure by a clock that is never set. The database's clock can only
    lessen it, which keeps several replicas from counting one minute twice.
    """
    with store.write() as session:
        row, at = _locked(session, store.settings), shared_clock(session)
        row.running_s += max(0, min(measured_s, (at - row.counted_at).total_seconds()))
        row.counted_at = at
        fresh = select(Study.id, Study.received, literal(row.running_s)).outerjoin(PixelAge)
        fresh = fresh.where(Study.has_pixels, PixelAge.received.is_distinct_from(Study.received))
        new = upsert(session, PixelAge).from_select(["study_id", "received", "since_s"], fresh)
        anew = {"received": new.excluded.received, "since_s": new.excluded.since_s}
        session.execute(new.on_conflict_do_update(index_elements=["study_id"], set_=anew))


def delete_old_pixels(store: Store) -> int:
    """Delete the pixels whose time is surely over, and count their studies."""
    with store.read() as session:
        if (row := session.get(Retention, 1)) is None:
            return 0
    return _delete_where(store, _is_over(Periods.longest(row, store.settings), row.running_s))


def count_over(session: Session, settings: Settings) -> int:
    """Count the studies whose pixels `apply_settings` would delete now."""
    over = select(func.count()).where(Study.has_pixels, _is_over(Periods.longest(settings)))
    return session.execute(over).scalar_one()


def apply_settings(store: Store, *, by: str) -> int:
    """Put this store's periods in force even if shorter, and delete what is over by the calendar alone."""
    periods = Periods.longest(store.settings)
    with store.write() as session:
        row = _locked(session, store.settings)
        row.retention_days, row.ignored_retention_days = (
            periods.retention_days,
            periods.ignored_retention_days,
        )
        detail = f"{periods.retention_days:g} days; ignored studies {periods.ignored_retention_days:g}"
        audit.record(session, by, "set_retention", detail=detail)
    return _delete_where(store, _is_over(periods))


def _locked(session: Session, settings: Settings) -> Retention:
    session.execute(
        upsert(session, Retention).values(vars(Periods.longest(settings))).on_conflict_do_nothing()
    )
    return session.get_one(Retention, 1, with_for_update=True)


def _is_over(periods: Periods, running_s: float | None = None) -> ColumnElement[bool]:
    """A study that is still being worked on, as after a long stop, is left to finish."""

    def is_older(days: float) -> ColumnElement[bool]:
        period = timedelta(days=days)
        by_calendar = Study.last_received_at < now() - period
        if running_s is None:
            return by_calendar
        age = select(PixelAge).where(PixelAge.study_id == Study.id, PixelAge.received == Study.received)
        return and_(by_calendar, age.where(PixelAge.since_s < running_s - period.total_seconds()).exists())

    is_busy = Study.state.in_([StudyState.RECEIVING, StudyState.PROCESSING])
    return or_(
        and_(is_older(periods.retention_days), ~is_busy),
        and_(is_older(periods.ignored_retention_days), Study.state == StudyState.IGNORED),
    )


def _delete_where(store: Store, is_over: ColumnElement[bool]) -> int:
    with store.read() as session:
        released = select(Assessment.study_id).join(Study).where(~Study.has_pixels, Assessment.has_pixels)
        no_longer_support = session.scalars(released.where(~Assessment.support)).all()
        expired = session.scalars(select(Study.id).where(Study.has_pixels, is_over)).all()
    deleted = 0
    for study_id in sorted({*expired, *no_longer_support}):
        try:
            deleted += _delete_pixels(store, study_id, is_over)
        except OSError as error:  # it is tried again next time, and holds up no other study
            log.error("Cannot delete a study's pixels", extra={"study": study_id, "cause": error.strerror})
    return deleted


def _delete_pixels(store: Store, study_id: int, is_over: ColumnElement[bool]) -> bool:
    with store.write() as session:
        study = lock_study(session, study_id)
        is_still_due = select(Study.id).where(Study.id == study_id, or_(~Study.has_pixels, is_over))
        if study is None or session.scalar(is_still_due) is None:
            return False
        study.has_pixels = False
        if study.state is StudyState.IGNORED:
            session.execute(delete(Instance).filter_by(study_id=study_id))
        else:  # the headers stay, so that a late object cannot make the study look empty
            session.execute(update(Instance).filter_by(study_id=study_id).values(has_pixels=False))
        session.execute(delete(PixelAge).filter_by(study_id=study_id))
        others = update(Assessment).filter_by(study_id=study_id, support=False)
        session.execute(others.values(has_pixels=False))
        scans = session.scalars(select(Assessment).filter_by(study_id=study_id, support=True))
        support = {name for scan in scans for name in (scan.id, scan.t2_fingerprint)}
        files = _empty(store.files.folder(study.key), but_for=support)
        audit.record(
            session, "retention", "deleted_pixels", study_uid=study.study_uid, detail=f"files: {files}"
        )
    log.info("Deleted a study's pixels", extra={"study": study_id, "files": files})
    return True


def _empty(folder: Path, but_for: set[str]) -> int:
    """Delete a study's files, and count them. Folders in it are a file server's, and may hold thumbnails."""
    doomed = [path for path in folder.glob("*") if path.name.partition(".")[0] not in but_for]
    files = [path for path in doomed if not path.is_dir()]
    for path in files:
        path.unlink(missing_ok=True)
    for stray in {*doomed} - {*files} if but_for else [folder]:
        shutil.rmtree(stray, ignore_errors=True)
    return len(files)
