"""REST: tasks, readers' labels, and which scans to label."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Self

from fastapi import APIRouter, Form, Query, Response, UploadFile
from pydantic import Field

from prostate_qc.results import Value
from prostate_qc.site import labels
from prostate_qc.site.label_import import COLUMNS, import_labels
from prostate_qc.site.prototype_sets import installed
from prostate_qc.site.tasks import Name, Task, choose
from prostate_qc.spreadsheets.reading import parse_table
from prostate_qc.store.tables import Assessment
from prostate_qc.web.access import Reader
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Body, Paging, Row, Text, problems
from prostate_qc.web.lookup import find_assessment
from prostate_qc.web.read_audit import Views

router = APIRouter(prefix="/api/v1", tags=["labels"])
NO_ASSESSMENT = problems({404: "No such assessment"})


class NewTask(Body):
    name: Name
    better: Name
    worse: Name


class NewLabel(Body):
    label: Text | int = Field(description="One of the task's two classes, or for `pi_qual` the score")
    pi_qual_version: Text | int | None = Field(None, description="`v1` or `v2`; required for `pi_qual`")


class StoredLabel(Row):
    assessment_id: str
    task: str
    label: str
    reader: str
    at: datetime


class Imported(Value):
    labels: int


class Suggestion(Value):
    """It holds no verdict, which would sway the reader."""

    assessment_id: str
    study_instance_uid: str
    accession_number: str
    dwi_series_uid: str
    scanner: str

    @classmethod
    def of(cls, scan: Assessment) -> Self:
        return cls(
            assessment_id=scan.id,
            study_instance_uid=scan.study.study_uid,
            accession_number=scan.study.accession_number,
            dwi_series_uid=scan.dwi_series_uid,
            scanner=scan.study.scanner,
        )


@router.get("/tasks")
def list_tasks(_: Reader, db: Db) -> list[Task]:
    """The questions that scans can be labelled for. `pi_qual` is listed once for each PI-QUAL version."""
    return labels.tasks(db)


@router.post("/tasks", status_code=201)
def add_task(caller: Reader, store: Ctx, new: NewTask) -> Task:
    """Add a two-class question of the site's own."""
    with store.write() as session:
        return labels.add_task(session, new.name, new.better, new.worse, caller.name)


@router.put("/assessments/{assessment_id}/labels/{task}", responses=NO_ASSESSMENT)
def put_label(caller: Reader, store: Ctx, assessment_id: Text, task: Text, new: NewLabel) -> StoredLabel:
    """Label a scan, in place of any earlier label for the task. Its images then outlive retention."""
    models = installed(store)
    with store.write() as session:
        scan = find_assessment(session, assessment_id)
        chosen = choose(labels.tasks(session), task, str(new.pi_qual_version or ""))
        return StoredLabel.model_validate(
            labels.put(session, models, scan, chosen, str(new.label), caller.name)
        )


@router.delete("/assessments/{assessment_id}/labels/{task}", status_code=204, responses=NO_ASSESSMENT)
def remove_label(caller: Reader, store: Ctx, assessment_id: Text, task: Text) -> None:
    """Withdraw a label. Sets that were built with it keep it."""
    with store.write() as session:
        labels.remove(session, find_assessment(session, assessment_id), task, caller.name)


@router.get("/labels")
def list_labels(
    _: Reader, db: Db, page: Paging, response: Response, task: Text = "", scanner: Text = ""
) -> list[StoredLabel]:
    """Newest first."""
    rows = db.scalars(labels.newest(task, scanner).limit(page.limit + 1).offset(page.offset)).all()
    response.headers.update(page.headers(has_more=len(rows) > page.limit))
    return [StoredLabel.model_validate(row) for row in rows[: page.limit]]


@router.post(
    "/labels/import", responses=problems({400: "The form cannot be read", 413: "The file is too large"})
)
def import_label_file(
    caller: Reader,
    store: Ctx,
    file: UploadFile,
    task: Annotated[Text, Form(description="For rows that name none")] = "",
    pi_qual_version: Annotated[Text, Form(description="For rows that name none")] = "",
) -> Imported:
    """Import a CSV with a `label` column, and `assessment_id`, `accession_number`, `study_instance_uid` or
    `patient_id`. If any row is bad, the answer names it and nothing is stored."""
    rows = parse_table(file.file.read(), COLUMNS, Path("The file"))
    count = import_labels(store, rows, task=task, pi_qual_version=pi_qual_version, by=caller.name)
    return Imported(labels=count)


@router.get("/labels/suggestions")
def suggest_scans(
    caller: Reader,
    store: Ctx,
    db: Db,
    views: Views,
    task: Text,
    scanner: Text = "",
    count: Annotated[int, Query(ge=1, le=100)] = 10,
) -> list[Suggestion]:
    """Recent scans without a label for the task, chosen to differ in look, warp, gland size and scanner."""
    scans = labels.suggestions(db, installed(store), task, scanner, count)
    views.note(caller.name, "listed", [scan.study.study_uid for scan in scans])
    return [Suggestion.of(scan) for scan in scans]
