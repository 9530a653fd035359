"""Access tokens and the browser sessions opened with them. Only SHA-256 digests of either are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import ForeignKey, bindparam, delete, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.errors import ProstateQCError
from prostate_qc.store.access import audit
from prostate_qc.store.columns import Base, now
from prostate_qc.store.database import Store, upsert
from prostate_qc.store.folder.disk import write_durably

CONFIGURED = "PQC_API_TOKEN"
GENERATED = "first-start"
LONGEST_NAME = 64
SHIFT = timedelta(hours=12)
WALL_DISPLAY = timedelta(days=400)  # the longest that browsers keep a cookie


class Access(StrEnum):
    """Each role may do all that those before it may."""

    TECHNOLOGIST = "technologist"
    READER = "reader"
    ADMINISTRATOR = "administrator"


@dataclass(frozen=True)
class Caller:
    name: str
    role: Access
    in_browser: bool = False

    def is_at_least(self, role: Access) -> bool:
        """Tell whether the caller may do what this role may."""
        order = list(Access)
        return order.index(self.role) >= order.index(role)


class Token(Base):
    """A revoked token keeps its row and its name, which the audit trail refers to."""

    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[Access]
    digest: Mapped[str] = mapped_column(index=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]


class BrowserSession(Base):
    __tablename__ = "browser_sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    token: Mapped[str] = mapped_column(ForeignKey("tokens.name", ondelete="CASCADE"))
    role: Mapped[Access]
    expires_at: Mapped[datetime]


# Every request runs one of these two, so they are built once.
_BY_TOKEN = select(Token.name, Token.role).where(
    Token.digest == bindparam("digest"), Token.revoked_at.is_(None)
)
_BY_COOKIE = (
    select(Token.name, BrowserSession.role)
    .join(BrowserSession)
    .where(BrowserSession.digest == bindparam("digest"), BrowserSession.expires_at > bindparam("now"))
    .where(Token.revoked_at.is_(None))
)


def bearer_of(session: Session, secret: str) -> Caller | None:
    """Find whose token this is. None if it is unknown or revoked."""
    row = session.execute(_BY_TOKEN, {"digest": _digest(secret)}).first()
    return Caller(row.name, row.role) if row else None


def signed_in_with(session: Session, cookie: str) -> Caller | None:
    """Find whose browser session this is. None if it has ended."""
    row = session.execute(_BY_COOKIE, {"digest": _digest(cookie), "now": now()}).first()
    return Caller(row.name, row.role, in_browser=True) if row else None


def create(session: Session, name: str, role: Access, *, by: str) -> str:
    """Make a token and return its secret, which cannot be had again."""
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip()) or "/" in name:
        raise ProstateQCError(f"A token's name has 1 to {LONGEST_NAME} characters, no slash, no outer space.")
    if not name.strip("."):  # in an address, dots mean a folder
        raise ProstateQCError("A token's name needs more than dots.")
    secret = _new_secret()
    if name in (CONFIGURED, GENERATED) or not _add(session, name, role, secret):
        raise ProstateQCError(
            f"The name {name} is taken. A revoked token keeps its name for the audit trail."
        )
    audit.record(session, by, "created_token", detail=f"{name} ({role})")
    return secret


def revoke(session: Session, name: str, *, by: str) -> Token | None:
    """End the token and its browser sessions at once. None if there is no such token."""
    token = session.get(Token, name)
    if token and token.revoked_at is None:
        token.revoked_at = now()
        audit.record(session, by, "revoked_token", detail=name)
    return token


def listed(session: Session) -> list[Token]:
    """List every token, revoked ones too, oldest first."""
    return list(session.scalars(select(Token).order_by(Token.created_at)))


def ensure_first_token(store: Store) -> bool:
    """Take the administrator's token from the settings; lacking that, generate one once, and return True."""
    configured = store.settings.api_token
    with store.write() as session:
        secret = configured.get_secret_value().strip() if configured else ""
        session.execute(delete(Token).where(Token.name == CONFIGURED, Token.digest != _digest(secret)))
        if secret:
            _add(session, CONFIGURED, Access.ADMINISTRATOR, secret)
            return False
        secret = _new_secret()
        if generated := _add(session, GENERATED, Access.ADMINISTRATOR, secret):
            write_durably(store.settings.token_file, f"{secret}\n".encode())
        return generated


def sign_in(session: Session, caller: Caller, *, wall_display: bool) -> str:
    """Open a session and return its cookie. An unattended wall display gets a technologist's rights."""
    cookie = _new_secret()
    role, lasts = (Access.TECHNOLOGIST, WALL_DISPLAY) if wall_display else (caller.role, SHIFT)
    session.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
    session.add(
        BrowserSession(digest=_digest(cookie), token=caller.name, role=role, expires_at=now() + lasts)
    )
    audit.record(session, caller.name, "signed_in", detail="wall display" if wall_display else "")
    return cookie


def sign_out(session: Session, cookie: str) -> None:
    """End one browser session."""
    session.execute(delete(BrowserSession).where(BrowserSession.digest == _digest(cookie)))


def _add(session: Session, name: str, role: Access, secret: str) -> bool:
    """False if the name is taken."""
    first = upsert(session, Token).values(name=name, role=role, digest=_digest(secret))
    return session.scalar(first.on_conflict_do_nothing().returning(Token.name)) is not None


def _new_secret() -> str:
    return f"pqc_{secrets.token_urlsafe(32)}"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
