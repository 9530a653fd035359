"""From labels to a prototype set or a refitted ensemble: build, review, activate, roll back."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import numpy as np
from pydantic import Field
from sqlalchemy.orm import Session

from prostate_qc.assess.ensemble import fit_ensemble
from prostate_qc.assess.prototypes import DISTORTION, SHOTS
from prostate_qc.errors import ProstateQCError
from prostate_qc.results import Value
from prostate_qc.site import labels
from prostate_qc.site.labels import Label
from prostate_qc.site.prototype_sets import (
    Adaptation,
    Installed,
    Kind,
    SupportScan,
    active_ids,
    answering,
    with_support,
)
from prostate_qc.site.review import Review, review_ensemble, review_prototypes
from prostate_qc.site.tasks import Task, choose, named
from prostate_qc.store import audit
from prostate_qc.store.columns import now
from prostate_qc.store.tables import Assessment

LARGEST_ID = 2**31 - 1
MOST_SUPPORT_PER_CLASS = 100
ENSEMBLE_PATIENTS_PER_CLASS = 10


class AdaptationDocument(Value):
    id: int
    kind: Kind
    task: str
    scanner: str | None = Field(description="Null for the whole site")
    classes: tuple[str, str] = Field(description="The better, then the worse")
    version: str = Field(description="As assessments record it")
    state: Literal["inactive", "active", "replaced"] = Field(description="`replaced` returns on a roll-back")
    obstacle: str | None = Field(description="Why it cannot answer at present")
    created_by: str
    created_at: datetime
    support: dict[str, str] = Field(description="The label of each support scan, by assessment ID")
    review: Review | None


def build(
    session: Session,
    models: Installed,
    kind: Kind,
    task: str,
    *,
    scanner: str | None = None,
    pi_qual_version: str | None = None,
    assessment_ids: Sequence[str] = (),
    by: str,
) -> Adaptation:
    """An inactive adaptation from the labels of one scanner or of all, or from those of `assessment_ids`."""
    chosen = _task(session, task, scanner, pi_qual_version)
    query = labels.newest(chosen.name, scanner).where(Label.label.in_(chosen.classes))
    if assessment_ids:
        query = query.where(Label.assessment_id.in_(assessment_ids))
    labelled = session.scalars(query).all()
    if unlabelled := set(assessment_ids) - {label.assessment_id for label in labelled}:
        raise ProstateQCError(f"The assessment {min(unlabelled)} has no {chosen.title} label in this scope.")
    row = Adaptation(
        kind=kind,
        task=chosen.name,
        scanner=scanner,
        better=chosen.better,
        worse=chosen.worse,
        model_version=models.model_version,
        created_by=by,
    )
    if kind is Kind.PROTOTYPES:
        row.support = _support(labelled, chosen, models)
    else:
        _refit(session, row, labelled, chosen, models)
    session.add(row)
    session.flush()
    _record(session, row, "built", by)
    return row


def _task(session: Session, name: str, scanner: str | None, pi_qual_version: str | None) -> Task:
    """The PI-QUAL version may go unsaid where labels exist in only one."""
    versions = named(labels.tasks(session), name)
    if not pi_qual_version:
        in_use = [
            task for task in versions if any(labels.counts(session, task, scanner).values())
        ] or versions[:1]
        if len(in_use) == 1:
            return in_use[0]
    return choose(versions, name, pi_qual_version)


def _support(labelled: Sequence[Label], task: Task, models: Installed) -> list[SupportScan]:
    kept = [label for label in labelled if label.assessment.support]
    if stale := sum(label.assessment.embedder_version != models.embedder_version for label in kept):
        raise ProstateQCError(
            f"{stale} labelled scans were embedded by another model. The inference worker is embedding them "
            "again; try again when it is done."
        )
    classes = {name: [label for label in kept if label.label == name] for name in task.classes}
    found = {name: len(members) for name, members in classes.items()}
    _require(
        found,
        f"A {task.title} set",
        SHOTS,
        "scans",
        len(labelled) - len(kept),
        "no stored images or no gland",
    )
    return [
        SupportScan(assessment=label.assessment, assessment_id=label.assessment_id, label=label.label)
        for label in sorted(
            (label for members in classes.values() for label in members[:MOST_SUPPORT_PER_CLASS]),
            key=lambda label: label.assessment_id,
        )
    ]


def _refit(
    session: Session, row: Adaptation, labelled: Sequence[Label], task: Task, models: Installed
) -> None:
    if task.name != DISTORTION:
        raise ProstateQCError(f"The ensemble is refitted from labels of the task {DISTORTION}.")
    cases = [
        (
            (finding.segmentation_factor, finding.registration_factor_mm),
            label.label,
            _patient(label.assessment),
        )
        for label in labelled
        if (finding := label.assessment.verdict)
        and finding.model_version == models.model_version
        and finding.rescan_probability is not None
    ]
    found = {name: len({patient for _, label, patient in cases if label == name}) for name in task.classes}
    left_out = len(labelled) - len(cases)
    _require(
        found, "A refit", ENSEMBLE_PATIENTS_PER_CLASS, "patients", left_out, "no factors from this model"
    )
    factors, names, patients = zip(*cases, strict=True)
    severe = np.array(names) == task.worse
    active = answering(session, models, row.scanner).get((Kind.ENSEMBLE, DISTORTION))
    present = (active and active.ensemble) or models.criteria.ensemble
    row.ensemble = fit_ensemble(factors, severe, patients)
    row.cross_validation = review_ensemble(task.classes, np.array(factors), severe, patients, present)


def _require(found: dict[str, int], what: str, least: int, unit: str, left_out: int, why: str) -> None:
    if min(found.values()) < least:
        have = " and ".join(f"{count} {name}" for name, count in found.items())
        one_class = (
            " The labels are all of one class." if any(found.values()) and not all(found.values()) else ""
        )
        unused = f" {left_out} more labelled scans have {why}." if left_out else ""
        raise ProstateQCError(
            f"{what} needs {least} labelled {unit} of each class; there are {have}.{one_class}{unused}"
        )


def _patient(scan: Assessment) -> str:
    return scan.study.patient_id or scan.study.key


def find(session: Session, adaptation_id: int) -> Adaptation | None:
    return session.scalar(with_support().where(Adaptation.id == adaptation_id))


def newest(session: Session, limit: int, offset: int = 0) -> Sequence[Adaptation]:
    """The active ones first, since they may be old."""
    order = Adaptation.id.in_(active_ids(session)).desc(), Adaptation.id.desc()
    return session.scalars(with_support().order_by(*order).limit(limit).offset(offset)).all()


def document(session: Session, models: Installed, row: Adaptation) -> AdaptationDocument:
    """A prototype set is reviewed against what answers now; an ensemble was when it was fitted."""
    obstacle, review = row.obstacle(models), row.cross_validation
    if row.kind is Kind.PROTOTYPES and not obstacle:
        active = answering(session, models, row.scanner).get((Kind.PROTOTYPES, row.task))
        present = active.prototypes(models) if active else models.criteria.prototype_sets.get(row.task)
        scans = [*row.support, *(active.support if active else [])]
        patients = {scan.assessment_id: _patient(scan.assessment) for scan in scans}
        review = review_prototypes(row.prototypes(models), None if active is row else present, patients)
    return AdaptationDocument(
        id=row.id,
        kind=row.kind,
        task=row.task,
        scanner=row.scanner,
        classes=(row.better, row.worse),
        version=row.version(models),
        state="active" if row.id in active_ids(session) else "replaced" if row.activated_at else "inactive",
        obstacle=obstacle,
        created_by=row.created_by,
        created_at=row.created_at,
        support={scan.assessment_id: scan.label for scan in row.support},
        review=review,
    )


def activate(session: Session, models: Installed, row: Adaptation, by: str) -> None:
    """It answers from the next exam on. Earlier assessments stay as they were."""
    if obstacle := row.obstacle(models):
        raise ProstateQCError(f"Adaptation {row.id} cannot be activated. {obstacle}")
    row.activated_at = now()
    _record(session, row, "activated", by)


def roll_back(session: Session, row: Adaptation, by: str) -> None:
    """What answered before this one answers again."""
    if row.id not in active_ids(session):
        raise ProstateQCError(f"Adaptation {row.id} is not active, so it cannot be rolled back.")
    row.activated_at = None
    _record(session, row, "rolled_back", by)


def discard(session: Session, row: Adaptation, by: str) -> None:
    if row.id in active_ids(session):
        raise ProstateQCError(f"Adaptation {row.id} is active. Roll it back first.")
    _record(session, row, "discarded", by)
    session.delete(row)
    session.flush()
    labels.release_images(session)


def _record(session: Session, row: Adaptation, action: str, by: str) -> None:
    audit.record(
        session, by, action, detail=f"{row.kind} {row.id}: {row.task}, {row.scanner or 'whole site'}"
    )
