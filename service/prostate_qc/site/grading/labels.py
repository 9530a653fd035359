"""Each reader's own grades of scans, and the tasks that they answer."""

from datetime import datetime

from pydantic import ValidationError
from sqlalchemy import ColumnElement, ForeignKey, Select, delete, exists, select, update
from sqlalchemy.orm import Mapped, Session, contains_eager, mapped_column, relationship

from prostate_qc.errors import ProstateQCError
from prostate_qc.results import AttemptState
from prostate_qc.site.adaptation.sets import SupportScan
from prostate_qc.site.installed import Installed
from prostate_qc.site.tasks import BUILT_IN, Task
from prostate_qc.store.access import audit
from prostate_qc.store.access.tokens import Access, Caller
from prostate_qc.store.columns import Base, now
from prostate_qc.store.database import upsert
from prostate_qc.store.jobs import Job, Urgency, enqueue
from prostate_qc.store.tables import Assessment, Scan, Study, lock_study


class SiteTask(Base):
    __tablename__ = "tasks"

    name: Mapped[str] = mapped_column(primary_key=True)
    better: Mapped[str]
    worse: Mapped[str]


class Label(Base):
    """One reader's grade of one scan. The audit trail keeps those that the reader has replaced.

    `version` is PI-QUAL's, and otherwise empty. `score` is the PI-QUAL score, if that was given rather than
    the class. `assessment` holds the images that the reader saw.
    """

    __tablename__ = "labels"

    scan_id: Mapped[int] = mapped_column(ForeignKey("scans.id", ondelete="CASCADE"), primary_key=True)
    task: Mapped[str] = mapped_column(primary_key=True, index=True)
    version: Mapped[str] = mapped_column(primary_key=True)
    reader: Mapped[str] = mapped_column(primary_key=True)
    assessment_id: Mapped[str] = mapped_column(ForeignKey("assessments.id", ondelete="CASCADE"), index=True)
    label: Mapped[str]
    score: Mapped[int | None]
    at: Mapped[datetime]

    scan: Mapped[Scan] = relationship()
    assessment: Mapped[Assessment] = relationship()

    @property
    def pi_qual_version(self) -> str | None:
        return self.version or None

    @property
    def answer(self) -> str:
        """Give the grade as the reader did: the score, or else the class."""
        return str(self.score or self.label)

    def is_for(self, task: Task) -> bool:
        """Tell whether this answers the task, in its version."""
        return (self.task, self.pi_qual_version) == (task.name, task.pi_qual_version)


def of_task(task: Task) -> dict[str, str]:
    """Give the columns that name a task in a table of grades."""
    return {"task": task.name, "version": task.pi_qual_version or ""}


def is_for(versions: list[Task]) -> ColumnElement[bool]:
    """Make the condition that a label answers one task, in any of the given versions."""
    return (Label.task == versions[0].name) & Label.version.in_(
        [of_task(each)["version"] for each in versions]
    )


def tasks(session: Session) -> list[Task]:
    """List the built-in tasks, then the site's own."""
    own = session.scalars(select(SiteTask).order_by(SiteTask.name))
    return BUILT_IN + [Task.model_validate(row, from_attributes=True) for row in own]


def add_task(session: Session, name: str, better: str, worse: str, by: str) -> Task:
    """Add a two-class question of the site's own."""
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
    session: Session,
    models: Installed,
    assessment: Assessment,
    task: Task,
    answer: str,
    *,
    reader: str,
    by: str,
) -> Label:
    """Set a reader's grade of a scan, and keep its images past retention for other readers and for sets."""
    if assessment.state is not AttemptState.ASSESSED:
        raise ProstateQCError(f"Only an assessed scan can be labelled; this one is {assessment.state}.")
    key = {"scan_id": assessment.scan_id, **of_task(task), "reader": reader}
    grade = {"label": task.class_of(answer), "score": task.score_of(answer)}
    values = {**grade, "assessment_id": assessment.id, "at": now()}
    lock_study(session, assessment.study_id)  # or retention could delete the images that we are about to keep
    session.refresh(assessment, ["has_pixels", "support"])
    either = (
        upsert(session, Label)
        .values(**key, **values)
        .on_conflict_do_update(index_elements=list(key), set_=values)
    )
    label = session.scalars(either.returning(Label), execution_options={"populate_existing": True}).one()
    if assessment.has_pixels and not assessment.support:
        assessment.support = True
        if assessment.embedder_version not in (None, models.embedder_version):
            enqueue(session, Job.EMBED, assessment.id, priority=Urgency.REQUESTED.priority())
    detail = f"{task.key}: {label.answer}" + (f", for {reader}" if reader != by else "")
    audit.record(session, by, "labelled", study_uid=assessment.study.study_uid, detail=detail)
    return label


def remove(session: Session, assessment: Assessment, task: Task, *, reader: str, by: str) -> None:
    """Withdraw one reader's grade of a scan, if there is one."""
    own = delete(Label).filter_by(scan_id=assessment.scan_id, reader=reader, **of_task(task))
    if session.scalar(own.returning(Label.task)):
        release_images(session)
        detail = task.key + (f", for {reader}" if reader != by else "")
        audit.record(session, by, "unlabelled", study_uid=assessment.study.study_uid, detail=detail)


def release_images(session: Session) -> None:
    """Hand back to retention every scan that has no label and is in no prototype set."""
    needed = [exists().where(table.assessment_id == Assessment.id) for table in (Label, SupportScan)]
    session.execute(
        update(Assessment).where(Assessment.support, ~needed[0], ~needed[1]).values(support=False)
    )


def only_of(caller: Caller) -> str | None:
    """Name the one reader whose grades the caller may know and change. An administrator has everyone's."""
    return None if caller.role is Access.ADMINISTRATOR else caller.name


def newest(
    of_tasks: list[Task] | None = None, scanner: str | None = None, reader: str | None = None
) -> Select[Label]:
    """Start a query for grades with their scans, newest first. `of_tasks` are versions of one task."""
    query = select(Label).join(Label.scan).join(Scan.study)
    query = query.options(contains_eager(Label.scan).contains_eager(Scan.study).defer(Study.body))
    query = query.where(is_for(of_tasks)) if of_tasks else query
    query = query.where(Scan.scanner == scanner) if scanner else query
    query = query.where(Label.reader == reader) if reader else query
    return query.order_by(Label.at.desc(), Label.scan_id, Label.reader)
