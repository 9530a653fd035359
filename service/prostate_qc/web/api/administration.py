"""REST: tokens and the audit trail, which are for administrators."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from prostate_qc.store.access import audit, tokens
from prostate_qc.store.access.tokens import Access
from prostate_qc.web.access import Administrator
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, Day, Row, Text, problems
from prostate_qc.web.paging import Paging
from prostate_qc.web.read_audit import Views

router = APIRouter(prefix="/api/v1", tags=["administration"])

NOT_REVOKED = problems({404: "No such token", 409: "It is the caller's own"})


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


@router.delete("/tokens/{name}", responses=NOT_REVOKED)
@router.delete("/tokens", responses=NOT_REVOKED, name="revoke_token_of_any_name")
def revoke_token(caller: Administrator, store: Ctx, name: Text) -> ListedToken:
    """End a token, and the browser sessions opened with it, at once. A name like `.` needs `?name=`."""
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
    actor: Text | None = None,
    action: Text | None = None,
    study_instance_uid: Text | None = None,
    patient_id: Text | None = None,
    patient: Annotated[Text | None, Query(description="Part of a name, ID or accession number")] = None,
    since: Annotated[Day, Query(description="The first day, in the site's time zone")] = None,
    until: Annotated[Day, Query(description="The last day")] = None,
) -> list[Entry]:
    """Who sent, viewed, labelled and changed what, newest first."""
    views.write()
    wanted = audit.Question(actor, action, study_instance_uid, patient_id, patient, since, until)
    return [Entry.model_validate(entry) for entry in page.rows(db, audit.matching(wanted))]
