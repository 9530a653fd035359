"""What the study page shows of the site's own work on a scan: the caller's grades, and the sets' answers."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.results import AssessmentDocument
from prostate_qc.site.adaptation.answers import Answer, answers
from prostate_qc.site.grading import labels
from prostate_qc.site.grading.labels import Label
from prostate_qc.site.tasks import Task
from prostate_qc.store.access.tokens import Caller
from prostate_qc.store.blinding import Sight
from prostate_qc.store.tables import Assessment, Study


@dataclass(frozen=True)
class SiteView:
    """`grades` has every task, with the caller's own grade if they have given one."""

    grades: dict[Task, Label | None]
    answers: list[Answer]


def study_view(session: Session, caller: Caller, study: Study, shown: AssessmentDocument | None) -> SiteView:
    """Gather the view for one DWI of a study, from its document as the page may show it."""
    if not isinstance(shown, AssessmentDocument):
        return SiteView({}, [])
    tasks = labels.tasks(session)
    scan_id = select(Assessment.scan_id).filter_by(id=shown.id, study_id=study.id).scalar_subquery()
    own = session.scalars(select(Label).where(Label.scan_id == scan_id, Label.reader == caller.name)).all()
    return SiteView(
        {task: next((each for each in own if each.is_for(task)), None) for task in tasks},
        answers(session, Sight.of_anyone(session), tasks, shown),
    )
