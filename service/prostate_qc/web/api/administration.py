"""REST: tokens, the audit trail and erasure. All of it is for administrators."""

from datetime import datetime

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from prostate_qc.store import audit, tokens
from prostate_qc.store.erasure import erase_patient
from prostate_qc.store.tokens import Access
from prostate_qc.web.access import Administrator
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, Paging, Row, Text, problems
from prostate_qc.web.read_audit import Views

router = APIRouter(prefix="/api/v1", tags=["administration"])


class NewToken(Body):
    name: str = Field(min_length=1, max_length=tokens.LONGEST_NAME, description="Shown in the audit trail")
    role: Access


class CreatedToken(BaseModel):
    name: str
    role: Access
    token: str = Field(description="Shown this once")


class ListedToken(Row):
    name: str
    role: Access
    created_at: datetime
    revoked_at: datetime | None


class Entry(Row):
    at: datetime
    actor: str = Field(description="A token's name, or a sender's AE title and address")
    action: str
    study_instance_uid: str | None
    detail: str


class Erasure(Body):
    patient_id: str = Field(min_length=1)


class Erased(BaseModel):
    studies: int


@router.get("/tokens")
def list_tokens(_: Administrator, db: Db) -> list[ListedToken]:
    """Every token, revoked ones included, without its secret."""
    return [ListedToken.model_validate(token) for token in tokens.listed(db)]


@router.post("/tokens", status_code=201)
def create_token(caller: Administrator, store: Ctx, wanted: NewToken) -> CreatedToken:
    """Make a token. Only its digest is stored."""
    with store.write() as session:
        secret = tokens.create(session, wanted.name, wanted.role, by=caller.name)
    return CreatedToken(name=wanted.name, role=wanted.role, token=secret)


@router.delete("/tokens/{name}", responses=problems({404: "No such token", 409: "It is the caller's own"}))
def revoke_token(caller: Administrator, store: Ctx, name: Text) -> ListedToken:
    """End a token, and the browser sessions opened with it, at once."""
    if name == caller.name:
        raise HTTPException(409, "This would lock you out. Revoke it with another administrator's token.")
    with store.write() as session:
        token = tokens.revoke(session, name, by=caller.name)
    if token is None:
        raise HTTPException(404, "There is no such token.")
    return ListedToken.model_validate(token)


@router.get("/audit")
def read_audit(
    _: Administrator,
    db: Db,
    views: Views,
    page: Paging,
    response: Response,
    actor: Text | None = None,
    action: Text | None = None,
    study_instance_uid: Text | None = None,
) -> list[Entry]:
    """Who sent, viewed, labelled and changed what, newest first."""
    views.write()
    found = audit.entries(
        db, actor=actor, action=action, study_uid=study_instance_uid, limit=page.limit + 1, offset=page.offset
    )
    response.headers.update(page.headers(has_more=len(found) > page.limit))
    return [Entry.model_validate(entry) for entry in found[: page.limit]]


@router.post("/erasures", responses=problems({404: "No study has this patient ID"}))
def erase(caller: Administrator, store: Ctx, views: Views, erasure: Erasure) -> Erased:
    """Erase every study of one patient: images, results, labels and actions. This cannot be undone.

    The ID travels in the body so that no proxy's log keeps it.
    """
    views.write()
    count = erase_patient(store, erasure.patient_id)
    if not count:
        raise HTTPException(404, "No study has this patient ID.")
    with store.write() as session:
        audit.record(session, caller.name, "erased_patient", detail=f"studies: {count}")
    return Erased(studies=count)
