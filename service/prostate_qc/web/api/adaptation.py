"""REST: prototype sets and refitted ensembles. A change holds from the next exam on, with no restart."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path
from pydantic import Field
from sqlalchemy.orm import Session

from prostate_qc.assess.prototypes import DISTORTION
from prostate_qc.site.adaptation import lifecycle
from prostate_qc.site.adaptation.document import AdaptationDocument, document
from prostate_qc.site.adaptation.sets import Adaptation, Kind
from prostate_qc.site.installed import installed
from prostate_qc.web.access import Reader
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, Text, problems
from prostate_qc.web.paging import Paging

router = APIRouter(prefix="/api/v1/adaptations", tags=["prototypes"])
Id = Annotated[int, Path(ge=0, le=lifecycle.LARGEST_ID)]
UNKNOWN = problems({404: "No such adaptation"})


class NewAdaptation(Body):
    kind: Kind = Field(Kind.PROTOTYPES, description="`ensemble` refits AutoIQ's, from `distortion` labels")
    task: Text = DISTORTION
    scanner: Text | None = Field(None, description="Use this scanner's labels, and answer for it alone")
    pi_qual_version: Text | None = Field(None, description="Needed where there are labels in both versions")
    assessment_ids: list[Text] = Field([], max_length=1000, description="Use only these labelled scans")


def _find(session: Session, adaptation_id: int) -> Adaptation:
    if (row := lifecycle.find(session, adaptation_id)) is None:
        raise HTTPException(404, "There is no such adaptation.")
    return row


@router.post("", status_code=201)
def build_adaptation(caller: Reader, store: Ctx, db: Db, new: NewAdaptation) -> AdaptationDocument:
    """Build a prototype set or refit the ensemble, inactive, and review it beside the present one."""
    models = installed(store)
    row = lifecycle.build(
        db,
        models,
        new.kind,
        new.task,
        scanner=new.scanner or None,
        pi_qual_version=new.pi_qual_version,
        assessment_ids=new.assessment_ids,
        by=caller,
    )
    db.commit()
    return document(db, models, row, caller)


@router.get("")
def list_adaptations(caller: Reader, store: Ctx, db: Db, page: Paging) -> list[AdaptationDocument]:
    """The active ones, then the others, newest first."""
    return [document(db, installed(store), row, caller) for row in page.rows(db, lifecycle.newest(db))]


@router.get("/{adaptation_id}", responses=UNKNOWN)
def get_adaptation(caller: Reader, store: Ctx, db: Db, adaptation_id: Id) -> AdaptationDocument:
    """One adaptation, with its review."""
    return document(db, installed(store), _find(db, adaptation_id), caller)


@router.post("/{adaptation_id}/activate", responses=UNKNOWN)
def activate_adaptation(caller: Reader, store: Ctx, db: Db, adaptation_id: Id) -> AdaptationDocument:
    """Let it answer in place of the present one for its task and scanner."""
    lifecycle.activate(db, installed(store), row := _find(db, adaptation_id), caller.name)
    db.commit()
    return document(db, installed(store), row, caller)


@router.post("/{adaptation_id}/roll-back", responses=UNKNOWN)
def roll_back_adaptation(caller: Reader, store: Ctx, db: Db, adaptation_id: Id) -> AdaptationDocument:
    """Withdraw an active one. What answered before it answers again."""
    lifecycle.roll_back(db, row := _find(db, adaptation_id), caller.name)
    db.commit()
    return document(db, installed(store), row, caller)


@router.delete("/{adaptation_id}", status_code=204, responses=UNKNOWN)
def discard_adaptation(caller: Reader, store: Ctx, adaptation_id: Id) -> None:
    """Delete one that is not active. Labels stay."""
    with store.write() as session:
        lifecycle.discard(session, _find(session, adaptation_id), caller.name)
