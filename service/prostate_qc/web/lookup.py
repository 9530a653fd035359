"""From the identifiers in a request to rows, or to the status that says why not."""

from typing import Annotated

from fastapi import HTTPException, Path, Query
from sqlalchemy.orm import Session

from prostate_qc.store import listing
from prostate_qc.store.tables import Assessment, Study, T2Assessment
from prostate_qc.web.fields import Text, problems

StudyUid = Annotated[Text, Path(description="The Study Instance UID")]
PatientId = Annotated[Text | None, Query(description="Needed only if two patients share the UID")]

STUDY_PROBLEMS = problems({404: "No such study", 409: "Two patients share the UID; give `patient_id`"})


def find_study(session: Session, study_uid: str, patient_id: str | None) -> Study:
    """Find the one study with this UID, and this patient ID if one is given."""
    studies = [
        study for study in listing.with_uid(session, study_uid) if patient_id in (None, study.patient_id)
    ]
    if patient_id is None:  # a study whose images all went on under a corrected ID is no second patient
        studies = [study for study in studies if not study.moved] or studies
    if not studies:
        raise HTTPException(404, "There is no such study.")
    if len(studies) > 1:
        way_out = (
            "Give patient_id." if patient_id is None else "They share the ID too: use the list of studies."
        )
        raise HTTPException(409, f"{len(studies)} patients share this Study Instance UID. {way_out}")
    return studies[0]


def find_by_key(session: Session, key: str) -> Study:
    """Find a study by the key in its page's address."""
    if (study := listing.with_key(session, key)) is None:
        raise HTTPException(404, "There is no such study.")
    return study


def find_assessment(session: Session, assessment_id: str) -> Assessment:
    """Find the assessment of a DWI."""
    assessment = session.get(Assessment, assessment_id)
    if assessment is None:
        raise HTTPException(404, "There is no such assessment.")
    return assessment


def find_any_assessment(session: Session, assessment_id: str) -> Assessment | T2Assessment:
    """Find the assessment of a T2 or of a DWI."""
    return session.get(T2Assessment, assessment_id) or find_assessment(session, assessment_id)
