"""An adaptation with its review, as much of it as the caller may know."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.results import Value
from prostate_qc.site.adaptation.review import Review, review_prototypes
from prostate_qc.site.adaptation.sets import Adaptation, Kind, active_ids, answering
from prostate_qc.site.grading import labels
from prostate_qc.site.grading.labels import Label
from prostate_qc.site.grading.names import ScanName, patient_of
from prostate_qc.site.installed import Installed
from prostate_qc.site.tasks import with_classes
from prostate_qc.store.access.tokens import Caller
from prostate_qc.store.blinding import Sight


class AdaptationDocument(Value):
    id: int
    kind: Kind
    task: str
    title: str = Field(description="The task in words")
    scanner: str | None = Field(description="Null for the whole site")
    classes: tuple[str, str] = Field(description="The better, then the worse")
    version: str = Field(description="As assessments record it")
    state: Literal["inactive", "active", "silent", "replaced"] = Field(
        description="`silent` is activated but gives no answers; `replaced` returns on a roll-back"
    )
    obstacle: str | None = Field(description="Why it cannot answer at present")
    created_by: str
    created_at: datetime
    withheld: bool = Field(description="It rests on scans in shadow mode, so its scans and review are hidden")
    support: dict[str, str] = Field(
        description="The label of each support scan by assessment ID; for a reader, of those they have graded"
    )
    scans: dict[str, ScanName] = Field(description="Every support scan, by assessment ID")
    review: Review | None


def document(session: Session, models: Installed, row: Adaptation, caller: Caller) -> AdaptationDocument:
    """Describe an adaptation. A set is reviewed against what answers now; an ensemble was when fitted."""
    task, obstacle = with_classes(labels.tasks(session), row.task, row.worse), row.why_silent(models)
    withheld = not _is_seen(row, Sight.of_totals(session, caller))
    support = [] if withheld else row.support
    known = support
    if reader := labels.only_of(caller):
        own = set(session.scalars(select(Label.scan_id).filter_by(reader=reader, **labels.of_task(task))))
        known = [scan for scan in support if scan.assessment.scan_id in own]
    activated = "silent" if obstacle else "active"
    return AdaptationDocument(
        id=row.id,
        kind=row.kind,
        task=row.task,
        title=task.title,
        scanner=row.scanner,
        classes=task.classes,
        version=f"{row.task}-{row.id}" if withheld else row.version(models),
        state=activated if row.id in active_ids(session) else "replaced" if row.activated_at else "inactive",
        obstacle=obstacle,
        created_by=row.created_by,
        created_at=row.created_at,
        withheld=withheld,
        support={scan.assessment_id: scan.label for scan in known},
        scans={
            each.assessment_id: ScanName.of(each.assessment.scan, each.assessment.study) for each in support
        },
        review=None if withheld else _review(session, models, row),
    )


def _is_seen(row: Adaptation, sight: Sight) -> bool:
    """An ensemble does not keep its scans, so one for the whole site may rest on any scanner's."""
    if row.kind is Kind.PROTOTYPES:
        return all(sight.sees(scan.assessment.study) for scan in row.support)
    return row.scanner not in sight.hidden if row.scanner else not sight.hidden


def _review(session: Session, models: Installed, row: Adaptation) -> Review | None:
    if row.kind is Kind.ENSEMBLE or row.why_silent(models):
        return row.cross_validation
    active = answering(session, models, row.scanner).get((Kind.PROTOTYPES, row.task))
    present = active.prototypes(models) if active else models.criteria.prototype_sets.get(row.task)
    scans = [*row.support, *(active.support if active else [])]
    patients = {scan.assessment_id: patient_of(scan.assessment.study) for scan in scans}
    return review_prototypes(row.prototypes(models), None if active is row else present, patients)
