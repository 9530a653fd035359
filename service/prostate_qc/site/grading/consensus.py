"""What the readers of a scan agree on. The majority decides, and a tie waits for adjudication."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ForeignKey, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.errors import ProstateQCError
from prostate_qc.results import Value
from prostate_qc.site.grading.labels import Label, of_task
from prostate_qc.site.tasks import Task
from prostate_qc.store.access import audit
from prostate_qc.store.columns import Base, now
from prostate_qc.store.tables import Assessment, Scan


class Adjudication(Base):
    """The ruling on a scan whose readers are tied. It counts only while they are."""

    __tablename__ = "adjudications"

    scan_id: Mapped[int] = mapped_column(ForeignKey("scans.id", ondelete="CASCADE"), primary_key=True)
    task: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str] = mapped_column(primary_key=True)
    label: Mapped[str]
    by: Mapped[str]
    at: Mapped[datetime]


class Grade(Value):
    label: str
    score: int | None


@dataclass(frozen=True)
class Graded:
    """A scan's grades by reader. `label` is their consensus, or None while a tie waits.

    `assessment_id` names the images that its latest reader saw.
    """

    scan_id: int
    assessment_id: str
    grades: dict[str, Grade]
    label: str | None


def majority(labels: Iterable[str]) -> str | None:
    """Find the label that most readers gave. None for a tie."""
    (first, most), *others = Counter(labels).most_common()
    return None if others and others[0][1] == most else first


def graded(
    session: Session, task: Task, scanner: str | None = None, *, scan_id: int | None = None
) -> list[Graded]:
    """List the scans that have a grade for the task, the latest graded first."""
    columns = select(Label.scan_id, Label.assessment_id, Label.reader, Label.label, Label.score)
    query = columns.filter_by(**of_task(task)).join(Label.scan).where(~Scan.retired)
    query = query.where(Scan.scanner == scanner) if scanner else query
    query = query.where(Scan.id == scan_id) if scan_id else query
    by_scan: dict[int, tuple[str, dict[str, Grade]]] = {}
    for row in session.execute(query.order_by(Label.at.desc(), Label.scan_id)):
        _, grades = by_scan.setdefault(row.scan_id, (row.assessment_id, {}))
        grades[row.reader] = Grade(label=row.label, score=row.score)
    rulings = select(Adjudication.scan_id, Adjudication.label).filter_by(**of_task(task))
    ruled = dict(session.execute(rulings).all())
    return [
        Graded(scan, seen, grades, majority(each.label for each in grades.values()) or ruled.get(scan))
        for scan, (seen, grades) in by_scan.items()
    ]


def counts(task: Task, scans: Iterable[Graded], reader: str | None = None) -> dict[str, int]:
    """Count the scans of each class by consensus: all of them, or those that `reader` has graded too."""
    found = Counter(scan.label for scan in scans if reader is None or reader in scan.grades)
    return {name: found[name] for name in task.classes}


def adjudicate(session: Session, assessment: Assessment, task: Task, answer: str, by: str) -> Adjudication:
    """Rule on a scan whose readers are tied, in place of any earlier ruling."""
    scans = graded(session, task, scan_id=assessment.scan_id)
    if not scans or majority(grade.label for grade in scans[0].grades.values()):
        raise ProstateQCError(f"The readers of this scan are not tied on {task.title}.")
    ruling = Adjudication(
        scan_id=assessment.scan_id, **of_task(task), label=task.class_of(answer), by=by, at=now()
    )
    detail = f"{task.key}: {ruling.label}"
    audit.record(session, by, "adjudicated", study_uid=assessment.study.study_uid, detail=detail)
    return session.merge(ruling)
