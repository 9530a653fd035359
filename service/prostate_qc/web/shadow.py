"""Shadow mode: a scanner's verdicts are recorded but withheld, so that readers can judge unprompted.

No page shows them to anyone. An administrator gets them over the REST API and in the trends.
"""

from collections.abc import Collection

from sqlalchemy.orm import Session

from prostate_qc.results import AssessmentDocument, Finding, Note, StudyDocument
from prostate_qc.store import scanners
from prostate_qc.store.tables import Study
from prostate_qc.store.tokens import Access, Caller

WITHHELD = Note(code="shadow_mode", text="This scanner is in shadow mode: results are recorded, not shown.")


def blind_to(session: Session, caller: Caller) -> set[str]:
    """The scanners whose verdicts this caller must not see."""
    sees_all = caller.role is Access.ADMINISTRATOR and not caller.in_browser
    return set() if sees_all else scanners.in_shadow(session)


def blinded_assessment(assessment: AssessmentDocument) -> AssessmentDocument:
    return assessment.model_copy(update=dict(Finding(reasons=[WITHHELD])) | {"advice": []})


def visible(row: Study, blind_to: Collection[str]) -> StudyDocument:
    """The study's document, less its verdicts if its scanner is one of `blind_to`."""
    study = row.document()
    if row.scanner not in blind_to:
        return study
    return study.model_copy(
        update={
            "recommendation": None,
            "reasons": study.reasons if study.recommendation is None else [WITHHELD],
            "comparison": [],
            "deciding_assessment_id": None,
            "assessments": [blinded_assessment(assessment) for assessment in study.assessments],
        }
    )
