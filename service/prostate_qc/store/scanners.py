"""What the site says about each scanner, and when it last sent."""

from datetime import datetime, timedelta

from pydantic import ConfigDict, Field
from sqlalchemy import exists, select, update
from sqlalchemy.orm import Mapped, Session, column_property, mapped_column

from prostate_qc.results import Bounds, Limits, Remedy, Value
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.columns import Base, Json, now
from prostate_qc.store.database import upsert
from prostate_qc.store.tables import Study, Visit
from prostate_qc.store.validations import Validation

WATCHED = timedelta(days=1)  # exams that a program may still be waiting on


class OwnLimits(Value):
    """One scanner's limits. Each that is null, or left out, follows the settings."""

    model_config = ConfigDict(extra="forbid")

    acceptable_mm: float | None = Field(None, gt=0)
    severe_mm: float | None = Field(None, gt=0)
    bulk_shift_mm: float | None = Field(None, gt=0)
    checks: dict[str, Bounds] = Field({}, description="By check code")

    def over(self, site: Limits) -> Limits:
        """Fill in the site's limits where the scanner has none."""
        checks = dict(site.checks)
        for code, own in self.checks.items():
            checks[code] = checks.get(code, Bounds()).model_copy(update=own.model_dump(exclude_none=True))
        merged = site.model_copy(update=self.model_dump(exclude_none=True) | {"checks": checks})
        return merged.model_copy(update={"acceptable_mm": min(merged.acceptable_mm, merged.severe_mm)})


class Scanner(Base):
    """`revision` counts the site's changes. The control charts start at `baseline_from`, which a new
    `model_version` moves."""

    __tablename__ = "scanners"

    name: Mapped[str] = mapped_column(primary_key=True)
    remedies: Mapped[list[Remedy] | None] = mapped_column(Json(list[Remedy]))
    shadow: Mapped[bool] = mapped_column(default=False)
    limits: Mapped[OwnLimits | None] = mapped_column(Json(OwnLimits))
    revision: Mapped[int] = mapped_column(server_default="0")
    last_sent_at: Mapped[datetime | None]
    model_version: Mapped[str | None]
    baseline_from: Mapped[datetime | None]

    validated: Mapped[bool] = column_property(
        exists().where(Validation.scanner == name, Validation.ended_at.is_(None))
    )
    lapse: Mapped[str | None] = column_property(
        select(Validation.why_ended)
        .where(Validation.scanner == name)
        .order_by(Validation.id.desc())
        .limit(1)
        .scalar_subquery()
    )


class ScannerProfile(Value):
    name: str
    remedies: list[Remedy] | None = Field(None, description="What it offers; null until the site lists them")
    validated: bool = Field(False, description="The site has checked the verdicts on this scanner as it is")
    lapse: str | None = Field(None, description="Why its last validation ended")
    shadow: bool = Field(False, description="Verdicts are recorded but not shown")
    limits: OwnLimits | None = Field(None, description="Its own, in place of those in the settings")
    revision: int = Field(0, description="Grows with every change that the site makes")
    last_sent_at: datetime | None = None


def profile(session: Session, name: str) -> ScannerProfile:
    """Describe one scanner. One that is unknown has the defaults."""
    row = session.get(Scanner, name, populate_existing=True)
    return ScannerProfile.model_validate(row, from_attributes=True) if row else ScannerProfile(name=name)


def profiles(session: Session) -> list[ScannerProfile]:
    """Describe every scanner, in order of name."""
    rows = session.scalars(select(Scanner).order_by(Scanner.name).execution_options(populate_existing=True))
    return [ScannerProfile.model_validate(row, from_attributes=True) for row in rows]


def in_shadow(session: Session) -> set[str]:
    """Name the scanners that are in shadow mode."""
    return set(session.scalars(select(Scanner.name).where(Scanner.shadow)))


def lock(session: Session, name: str) -> ScannerProfile:
    """Describe a scanner, adding it if it is new, and hold it until the transaction ends."""
    note(session, name)
    return profile(session, name)


def change(session: Session, name: str, **values: object) -> None:
    """Set columns at the site's wish. Open pages follow a switch of shadow mode."""
    before = lock(session, name)
    note(session, name, **values, revision=before.revision + 1)
    if values.get("shadow", before.shadow) != before.shadow:
        recent = select(Visit.study_id).where(Visit.scanner == name, Visit.received_at > now() - WATCHED)
        session.execute(
            update(Study).where(Study.id.in_(recent)).values(revision=Study.revision + 1, changed_at=now())
        )
    session.info["store"].bell.ring(session, STUDIES)


def note(session: Session, name: str, **values: object) -> None:
    """Set columns, adding the scanner if it is new."""
    first = upsert(session, Scanner).values(name=name, **values)
    session.execute(first.on_conflict_do_update(index_elements=["name"], set_={"name": name, **values}))


def note_contact(session: Session, name: str) -> None:
    """Record that the scanner has just sent."""
    note(session, name, last_sent_at=now())


def split_off(session: Session, name: str, parent: str) -> None:
    """Add a scanner that used to count as `parent`. It inherits all but the validation."""
    was = profile(session, parent)
    new = upsert(session, Scanner).values(
        name=name, shadow=was.shadow, remedies=was.remedies, limits=was.limits
    )
    session.execute(new.on_conflict_do_nothing())
