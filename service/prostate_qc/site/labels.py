"""Readers' labels, the tasks that they answer, and which scans to label next."""

from datetime import datetime

import numpy as np
from pydantic import ValidationError
from sqlalchemy import ForeignKey, Select, delete, exists, func, select, update
from sqlalchemy.orm import Mapped, Session, contains_eager, mapped_column, relationship, undefer

from prostate_qc.assess.prototypes import varied
from prostate_qc.errors import ProstateQCError
from prostate_qc.results import AttemptState
from prostate_qc.site.prototype_sets import Installed, SupportScan
from prostate_qc.site.tasks import BUILT_IN, Task, named
from prostate_qc.store import audit
from prostate_qc.store.columns import Base, now
from prostate_qc.store.database import upsert
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.tables import Assessment, Study, lock_study

SUGGESTED_FROM_LATEST = 500


class SiteTask(Base):
    __tablename__ = "tasks"

    name: Mapped[str] = mapped_column(primary_key=True)
    better: Mapped[str]
    worse: Mapped[str]


class Label(Base):
    """A scan has one label per task. The audit trail keeps those that were replaced."""

    __tablename__ = "labels"

    assessment_id: Mapped[str] = mapped_column(
        ForeignKey("assessments.id", ondelete="CASCADE"), primary_key=True
    )
    task: Mapped[str] = mapped_column(primary_key=True, index=True)
    label: Mapped[str]
    reader: Mapped[str]
    at: Mapped[datetime]

    assessment: Mapped[Assessment] = relationship()


def tasks(session: Session) -> list[Task]:
    own = session.scalars(select(SiteTask).order_by(SiteTask.name))
    return BUILT_IN + [Task.model_validate(row, from_attributes=True) for row in own]


def add_task(session: Session, name: str, better: str, worse: str, by: str) -> Task:
    try:
        task = Task(name=name, better=better, worse=worse)
    except ValidationError as error:
        raise ProstateQCError(
            "A task needs a name and two different classes, each of up to 40 lower-case letters, digits and "
            "underscores, starting with a letter."
        ) from error
    new = upsert(session, SiteTask).values(name=task.name, better=task.better, worse=task.worse)
    is_built_in = any(task.name == other.name for other in BUILT_IN)
    if is_built_in or not session.scalar(new.on_conflict_do_nothing().returning(SiteTask.name)):
        raise ProstateQCError(f"There is already a task called {task.name}.")
    audit.record(session, by, "added_task", detail=task.name)
    return task


def put(
    session: Session, installed: Installed, assessment: Assessment, task: Task, answer: str, by: str
) -> Label:
    """Label a scan, and keep its images past retention, since it may become a support scan."""
    if assessment.state is not AttemptState.ASSESSED:
        raise ProstateQCError(f"Only an assessed scan can be labelled; this one is {assessment.state}.")
    values = {"label": task.class_of(answer), "reader": by, "at": now()}
    lock_study(session, assessment.study_id)  # or retention could delete the images that we are about to keep
    session.refresh(assessment, ["has_pixels", "support"])
    first = upsert(session, Label).values(assessment_id=assessment.id, task=task.name, **values)
    either = first.on_conflict_do_update(index_elements=["assessment_id", "task"], set_=values)
    label = session.scalars(either.returning(Label), execution_options={"populate_existing": True}).one()
    if assessment.has_pixels and assessment.embedder_version and not assessment.support:
        assessment.support = True
        if assessment.embedder_version != installed.embedder_version:
            enqueue(session, Job.EMBED, assessment.id, priority=Urgency.REQUESTED.priority())
    audit.record(
        session, by, "labelled", study_uid=assessment.study.study_uid, detail=f"{task.name}: {label.label}"
    )
    return label


def remove(session: Session, assessment: Assessment, task: str, by: str) -> None:
    task = named(tasks(session), task)[0].name
    gone = delete(Label).filter_by(assessment_id=assessment.id, task=task).returning(Label.task)
    if session.scalar(gone):
        release_images(session)
        audit.record(session, by, "unlabelled", study_uid=assessment.study.study_uid, detail=task)


def release_images(session: Session) -> None:
    """Hand back to retention every scan that has no label and is in no prototype set."""
    needed = [exists().where(table.assessment_id == Assessment.id) for table in (Label, SupportScan)]
    session.execute(
        update(Assessment).where(Assessment.support, ~needed[0], ~needed[1]).values(support=False)
    )


def newest(task: str | None = None, scanner: str | None = None) -> Select[Label]:
    query = (
        select(Label)
        .join(Label.assessment)
        .join(Assessment.study)
        .order_by(Label.at.desc(), Label.assessment_id)
    )
    query = query.options(contains_eager(Label.assessment).contains_eager(Assessment.study))
    query = query.where(Label.task == task) if task else query
    return query.where(Study.scanner == scanner) if scanner else query


def of_study(session: Session, study_id: int) -> dict[tuple[str, str], str]:
    """By assessment ID and task."""
    rows = session.scalars(newest().where(Study.id == study_id))
    return {(row.assessment_id, row.task): row.label for row in rows}


def counts(session: Session, task: Task, scanner: str | None = None) -> dict[str, int]:
    """How many scans have each of the task's two labels."""
    rows = (
        newest(task.name, scanner).with_only_columns(Label.label, func.count().label("scans")).order_by(None)
    )
    found = {row.label: row.scans for row in session.execute(rows.group_by(Label.label))}
    return {name: found.get(name, 0) for name in task.classes}


def suggestions(
    session: Session, installed: Installed, task: str, scanner: str | None, count: int
) -> list[Assessment]:
    """Unlabelled recent scans, as unlike the labelled ones and each other as can be found."""
    task = named(tasks(session), task)[0].name
    usable = (
        select(Assessment)
        .join(Assessment.study)
        .where(Assessment.has_pixels, Assessment.embedder_version == installed.embedder_version)
        .where(Assessment.published_at.is_not(None), *([Study.scanner == scanner] if scanner else []))
        .options(contains_eager(Assessment.study), undefer(Assessment.embedding))
        .order_by(Assessment.published_at.desc())
        .limit(SUGGESTED_FROM_LATEST)
    )
    has_label = exists().where(Label.assessment_id == Assessment.id, Label.task == task)
    candidates = session.scalars(usable.where(~has_label, Assessment.superseded_at.is_(None))).all()
    scans = [*candidates, *session.scalars(usable.where(has_label))]
    scanners = sorted({scan.study.scanner for scan in scans})
    traits = np.array([_traits(scan, scanners) for scan in scans])
    return [
        candidates[index] for index in varied(traits[: len(candidates)], traits[len(candidates) :], count)
    ]


def _traits(scan: Assessment, scanners: list[str]) -> list[float]:
    """The embedding, then warp, gland size and scanner, each scaled so that its usual range is under 1."""
    volume_ml = (scan.verdict and scan.verdict.gland_volume_ml) or 50
    own = [min(scan.local_p95_mm or 0, 10) / 10, np.log(volume_ml) / 5]
    return [*(scan.embedding or []), *own, *(0.4 * (name == scan.study.scanner) for name in scanners)]
