"""REST: senders that were refused, and admitting one while the service runs."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field, IPvAnyAddress

from prostate_qc.settings import AETitle
from prostate_qc.store.access import audit, senders
from prostate_qc.web.access import Administrator, Technologist
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, Row, Text, problems

router = APIRouter(prefix="/api/v1", tags=["senders"])

CallingAe = Annotated[Text, Query(description="The sender's AE title")]
Host = Annotated[IPvAnyAddress, Query(description="Its address")]


class RefusedSender(Row):
    calling_ae: str
    host: str
    code: str = Field(description="`not_listed` is mended by admitting the sender")
    reason: str
    count: int
    last_refused_at: datetime


class NewAdmission(Body):
    calling_ae: AETitle
    host: IPvAnyAddress


class AdmittedSender(Row):
    calling_ae: str
    host: str
    admitted_by: str
    admitted_at: datetime


@router.get("/refusals")
def list_refusals(_: Technologist, db: Db) -> list[RefusedSender]:
    """The senders that the listener turned away most recently, newest first."""
    return [RefusedSender.model_validate(row) for row in senders.refusals(db)]


@router.delete("/refusals", status_code=204)
def dismiss_refusal(caller: Administrator, store: Ctx, host: Host, calling_ae: CallingAe = "") -> None:
    """Take a sender off the list without admitting it. It returns if it is refused again."""
    with store.write() as session:
        senders.clear_refusal(session, calling_ae, str(host))
        audit.record(session, caller.name, "dismissed_refusal", detail=f"{calling_ae}@{host}")


@router.get("/senders")
def list_senders(_: Administrator, db: Db) -> list[AdmittedSender]:
    """The senders that were admitted here, beside those in the setting `allowed_senders`."""
    return [AdmittedSender.model_validate(row) for row in senders.admissions(db)]


@router.post("/senders")
def admit_sender(caller: Administrator, store: Ctx, sender: NewAdmission) -> AdmittedSender:
    """Let an AE title send from one address, at once and without a restart."""
    with store.write() as session:
        admission = senders.admit(session, sender.calling_ae, str(sender.host), by=caller.name)
    return AdmittedSender.model_validate(admission)


@router.delete("/senders", status_code=204, responses=problems({404: "It was not admitted here"}))
def withdraw_sender(caller: Administrator, store: Ctx, calling_ae: CallingAe, host: Host) -> None:
    """Undo an admission, from the sender's next association on."""
    with store.write() as session:
        if not senders.withdraw(session, calling_ae, str(host), by=caller.name):
            raise HTTPException(404, "This sender was not admitted here. It may be in allowed_senders.")
