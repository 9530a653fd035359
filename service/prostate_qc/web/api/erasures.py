"""REST: erasing a patient. Names and IDs travel in the body, so that no proxy's log keeps them."""

from typing import Self

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field, model_validator
from sqlalchemy.orm import Session

from prostate_qc.store.upkeep import erasure
from prostate_qc.web.access import Administrator
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, problems
from prostate_qc.web.read_audit import ViewLog, Views

router = APIRouter(prefix="/api/v1", tags=["administration"])


class Search(Body):
    search: str = Field(min_length=1, description="A patient ID or study UID; part of a name or accession")


class FoundStudy(BaseModel):
    key: str = Field(description="Names this study in `POST /erasures`")
    study_instance_uid: str
    accession_number: str
    scanner: str
    acquired_at: str | None = Field(description="By the scanner's clock, without a zone")
    conflicts: list[str] = Field(description="Where its images disagree about whose they are")


class FoundPatient(BaseModel):
    patient_id: str
    patient_name: str
    studies: list[FoundStudy]


class Erasure(Body):
    """Give one of the two."""

    patient_id: str | None = Field(None, min_length=1, description="All studies under this ID and one name")
    studies: list[str] | None = Field(
        None, min_length=1, max_length=5000, description="Keys from the preview"
    )

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.patient_id is None) == (self.studies is None):
            raise ValueError("give either patient_id or studies")
        return self


class Erased(BaseModel):
    studies: int
    purged: bool = Field(
        description="False while another program holds the old bytes on the disk; they are cleared afterwards"
    )


def patients_found(db: Session, views: ViewLog, actor: str, typed: str) -> list[FoundPatient]:
    """Find whom an erasure could take, and note that their studies were listed."""
    studies = erasure.found_by(db, typed)
    views.note(actor, "listed", [study.study_uid for study in studies])
    return [
        FoundPatient(
            patient_id=group[0].patient_id,
            patient_name=group[0].patient_name,
            studies=[
                FoundStudy(
                    key=study.key,
                    study_instance_uid=study.study_uid,
                    accession_number=study.accession_number,
                    scanner=study.scanner,
                    conflicts=[note.text for note in study.document().conflicts],
                    acquired_at=f"{study.acquired_at:%Y-%m-%dT%H:%M:%S}" if study.acquired_at else None,
                )
                for study in group
            ],
        )
        for group in erasure.by_patient(studies)
    ]


@router.post("/erasures/preview")
def preview_erasure(caller: Administrator, db: Db, views: Views, wanted: Search) -> list[FoundPatient]:
    """The patients that a search finds, each with all of their studies. Nothing is erased."""
    return patients_found(db, views, caller.name, wanted.search)


@router.post("/erasures", responses=problems({404: "No such study", 409: "Several names share this ID"}))
def erase(caller: Administrator, store: Ctx, views: Views, wanted: Erasure) -> Erased:
    """Erase a patient's studies: images, results, labels and actions. This cannot be undone."""
    with store.read() as session:
        if wanted.patient_id:
            studies = erasure.with_patient_id(session, wanted.patient_id)
        else:
            studies = erasure.with_keys(session, wanted.studies or [])
    if not studies:
        raise HTTPException(404, "No study has this patient ID." if wanted.patient_id else "No such study.")
    if wanted.patient_id and (names := len(erasure.by_patient(studies))) > 1:
        raise HTTPException(
            409, f"{names} names share this ID. Choose `studies` from POST /api/v1/erasures/preview."
        )
    views.write()
    purged = erasure.erase(store, [study.key for study in studies], by=caller.name)
    return Erased(studies=len(studies), purged=purged)
