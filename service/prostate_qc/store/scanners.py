"""What the site says about each scanner, when it last sent, and who was turned away."""

from datetime import datetime

from pydantic import Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.results import Remedy, Value
from prostate_qc.store.columns import Base, Json, now
from prostate_qc.store.database import upsert

REFUSALS_KEPT = 100


class Scanner(Base):
    __tablename__ = "scanners"

    name: Mapped[str] = mapped_column(primary_key=True)
    remedies: Mapped[list[Remedy] | None] = mapped_column(Json(list[Remedy]))
    validated: Mapped[bool] = mapped_column(default=False)
    shadow: Mapped[bool] = mapped_column(default=False)
    last_sent_at: Mapped[datetime | None]


class Refusal(Base):
    __tablename__ = "refusals"

    calling_ae: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[str]
    count: Mapped[int]
    last_refused_at: Mapped[datetime]


class ScannerProfile(Value):
    name: str
    remedies: list[Remedy] | None = Field(None, description="What it offers; null until the site lists them")
    validated: bool = Field(False, description="The site has checked the verdicts on this scanner")
    shadow: bool = Field(False, description="Verdicts are recorded but not shown")
    last_sent_at: datetime | None = None


def profile(session: Session, name: str) -> ScannerProfile:
    row = session.get(Scanner, name)
    return ScannerProfile.model_validate(row, from_attributes=True) if row else ScannerProfile(name=name)


def profiles(session: Session) -> list[ScannerProfile]:
    rows = session.scalars(select(Scanner).order_by(Scanner.name).execution_options(populate_existing=True))
    return [ScannerProfile.model_validate(row, from_attributes=True) for row in rows]


def in_shadow(session: Session) -> set[str]:
    return set(session.scalars(select(Scanner.name).where(Scanner.shadow)))


def change(session: Session, name: str, **values: object) -> None:
    """Set these columns, adding the scanner if it is new."""
    first = upsert(session, Scanner).values(name=name, **values)
    session.execute(first.on_conflict_do_update(index_elements=["name"], set_={"name": name, **values}))


def note_contact(session: Session, name: str) -> None:
    change(session, name, last_sent_at=now())


def note_refusal(session: Session, calling_ae: str, host: str, reason: str) -> None:
    """Only the latest `REFUSALS_KEPT` senders are kept, since anyone on the network can cause a refusal."""
    latest = {"reason": reason, "last_refused_at": now()}
    first = upsert(session, Refusal).values(calling_ae=calling_ae, host=host, count=1, **latest)
    again = {"count": Refusal.count + 1, **latest}
    session.execute(first.on_conflict_do_update(index_elements=["calling_ae", "host"], set_=again))
    newest = select(Refusal.last_refused_at).order_by(Refusal.last_refused_at.desc())
    too_old = newest.offset(REFUSALS_KEPT).limit(1).scalar_subquery()
    session.execute(delete(Refusal).where(Refusal.last_refused_at <= too_old))


def refusals(session: Session, since: datetime | None = None) -> list[Refusal]:
    """Newest first."""
    query = select(Refusal).order_by(Refusal.last_refused_at.desc())
    return list(session.scalars(query.where(Refusal.last_refused_at > since) if since else query))
