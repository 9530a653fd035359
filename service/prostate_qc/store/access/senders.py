"""Who may send: the senders that were turned away, and those that an administrator has admitted since."""

from datetime import datetime
from ipaddress import ip_address

from sqlalchemy import delete, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.store.access import audit
from prostate_qc.store.columns import Base, now
from prostate_qc.store.database import Store, upsert

REFUSALS_KEPT = 100
NOT_LISTED = "not_listed"  # the one kind of refusal that admitting the sender mends


class Refusal(Base):
    """The latest refusal of one sender. `code` is the kind, and `reason` says it in words."""

    __tablename__ = "refused_senders"

    calling_ae: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str] = mapped_column(primary_key=True)
    code: Mapped[str]
    reason: Mapped[str]
    count: Mapped[int]
    last_refused_at: Mapped[datetime]


class Admission(Base):
    """A sender that may send although `allowed_senders` does not list it."""

    __tablename__ = "admitted_senders"

    calling_ae: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str] = mapped_column(primary_key=True)
    admitted_by: Mapped[str]
    admitted_at: Mapped[datetime] = mapped_column(default=now)


def may_send(store: Store, calling_ae: str, host: str) -> bool:
    """Tell whether a sender is in the settings or has been admitted, and if so clear its notice.

    While the database is away, only the settings count.
    """
    is_listed, sender = store.settings.may_send(calling_ae, host), (calling_ae, _plain(host))
    try:
        with store.read() as session:
            if not is_listed and session.get(Admission, sender) is None:
                return False
            refusal = session.get(Refusal, sender)
        if refusal and refusal.code == NOT_LISTED:
            with store.write() as session:
                clear_refusal(session, *sender)
    except SQLAlchemyError:
        return is_listed
    return True


def note_refusal(session: Session, calling_ae: str, host: str, code: str, reason: str) -> None:
    """Count a refusal. Only the latest `REFUSALS_KEPT` senders are kept, since anyone can cause one."""
    latest = {"code": code, "reason": reason, "last_refused_at": now()}
    first = upsert(session, Refusal).values(calling_ae=calling_ae, host=_plain(host), count=1, **latest)
    again = {"count": Refusal.count + 1, **latest}
    session.execute(first.on_conflict_do_update(index_elements=["calling_ae", "host"], set_=again))
    newest = select(Refusal.last_refused_at).order_by(Refusal.last_refused_at.desc())
    too_old = newest.offset(REFUSALS_KEPT).limit(1).scalar_subquery()
    session.execute(delete(Refusal).where(Refusal.last_refused_at <= too_old))


def refusals(session: Session, since: datetime | None = None) -> list[Refusal]:
    """List the refused senders, newest first."""
    query = select(Refusal).order_by(Refusal.last_refused_at.desc())
    return list(session.scalars(query.where(Refusal.last_refused_at > since) if since else query))


def clear_refusal(session: Session, calling_ae: str, host: str) -> None:
    """Take a sender off the list of the refused, until it is refused again."""
    session.execute(delete(Refusal).filter_by(calling_ae=calling_ae, host=_plain(host)))


def admit(session: Session, calling_ae: str, host: str, *, by: str) -> Admission:
    """Let this AE title send from this address, from its next association on."""
    host = _plain(host)
    new = upsert(session, Admission).values(calling_ae=calling_ae, host=host, admitted_by=by)
    if session.scalar(new.on_conflict_do_nothing().returning(Admission.host)):
        audit.record(session, by, "admitted_sender", detail=f"{calling_ae}@{host}")
    clear_refusal(session, calling_ae, host)
    return session.get_one(Admission, (calling_ae, host))


def withdraw(session: Session, calling_ae: str, host: str, *, by: str) -> bool:
    """Undo an admission. False if there was none."""
    if admission := session.get(Admission, (calling_ae, _plain(host))):
        session.delete(admission)
        audit.record(session, by, "withdrew_sender", detail=f"{calling_ae}@{admission.host}")
    return admission is not None


def admissions(session: Session) -> list[Admission]:
    """List the admitted senders by AE title."""
    return list(session.scalars(select(Admission).order_by(Admission.calling_ae, Admission.host)))


def _plain(host: str) -> str:
    """Spell an address in one way: a listener on IPv6 sees 10.0.0.5 as ::ffff:10.0.0.5."""
    address = ip_address(host)
    return str(getattr(address, "ipv4_mapped", None) or address)
