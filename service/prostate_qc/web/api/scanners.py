"""REST: the site's scanners, and senders that were refused."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import Field

from prostate_qc.results import Remedy
from prostate_qc.store import audit, scanners
from prostate_qc.store.scanners import ScannerProfile
from prostate_qc.web.access import Administrator, Technologist
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, Row, Text

router = APIRouter(prefix="/api/v1", tags=["scanners"])


class ScannerChange(Body):
    """A field that is left out keeps its value."""

    remedies: list[Remedy] | None = Field(
        None, max_length=len(Remedy), description="Null restores the default"
    )
    validated: bool = False
    shadow: bool = False


class RefusedSender(Row):
    calling_ae: str
    host: str
    reason: str
    count: int
    last_refused_at: datetime


@router.get("/scanners")
def list_scanners(_: Technologist, db: Db) -> list[ScannerProfile]:
    """Every scanner that has sent, or that the site has described."""
    return scanners.profiles(db)


@router.patch("/scanners/{name:path}")
def change_scanner(
    caller: Administrator,
    store: Ctx,
    name: Annotated[Text, Path(min_length=1, max_length=64)],
    change: ScannerChange,
) -> ScannerProfile:
    """Set a scanner's remedies, validation or shadow mode, also before it first sends. Administrators only.

    Remedies shape the advice of results that are published from now on.
    """
    with store.write() as session:
        scanners.change(session, name, **change.model_dump(exclude_unset=True))
        detail = f"{name}: {change.model_dump_json(exclude_unset=True)}"
        audit.record(session, caller.name, "changed_scanner", detail=detail)
        return scanners.profile(session, name)


@router.get("/refusals")
def list_refusals(_: Technologist, db: Db) -> list[RefusedSender]:
    """The senders that the listener turned away most recently, newest first."""
    return [RefusedSender.model_validate(row) for row in scanners.refusals(db)]
