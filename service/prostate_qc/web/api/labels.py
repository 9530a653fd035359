"""REST: tasks, each reader's grades, adjudication, and which scans to grade."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Self

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Response, UploadFile
from pydantic import Field
from sqlalchemy.orm import Session

from prostate_qc.errors import ProstateQCError
from prostate_qc.results import Value
from prostate_qc.site.grading import consensus, export, labels
from prostate_qc.site.grading.label_import import COLUMNS, Imported, import_labels
from prostate_qc.site.grading.suggestions import suggestions
from prostate_qc.site.installed import installed
from prostate_qc.site.tasks import Name, Task, choose, named
from prostate_qc.spreadsheets.reading import parse_table
from prostate_qc.spreadsheets.writing import Cell
from prostate_qc.store.access import audit
from prostate_qc.store.blinding import Sight
from prostate_qc.store.tables import Assessment
from prostate_qc.web.access import Administrator, Reader
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.downloads import CSV, WORKBOOK, download
from prostate_qc.web.fields import Body, Row, Text, problems
from prostate_qc.web.lookup import find_any_assessment
from prostate_qc.web.paging import Paging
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
    assessment_id: str = Field(description="The assessment whose images the reader saw")
    scan_id: int = Field(description="The same for all grades of one scan")
    task: str
    pi_qual_version: str | None
    label: str
    score: int | None = Field(description="The PI-QUAL score, if that was given")
    reader: str
    at: datetime


class Ruling(Row):
    scan_id: int
    task: str
    label: str
    by: str
    at: datetime


class Suggestion(Value):
    """It holds no verdict, which would sway the reader."""

    assessment_id: str
    study_instance_uid: str
    accession_number: str
    dwi_series_uid: str
    scanner: str

    @classmethod
    def of(cls, assessment: Assessment) -> Self:
        return cls(
            assessment_id=assessment.id,
            study_instance_uid=assessment.study.study_uid,
            accession_number=assessment.study.accession_number,
            dwi_series_uid=assessment.dwi_series_uid,
            scanner=assessment.scan.scanner,
        )


def _dwi(session: Session, assessment_id: str) -> Assessment:
    if not isinstance(found := find_any_assessment(session, assessment_id), Assessment):
        raise ProstateQCError("A T2 is graded together with its DWI. Give the ID of that assessment.")
    return found


def _versions(db: Db, task: Text = "", pi_qual_version: Text = "") -> list[Task] | None:
    """Find the task that a query names: PI-QUAL in both versions unless one is named."""
    if not task:
        return None
    tasks = labels.tasks(db)
    return [choose(tasks, task, pi_qual_version)] if pi_qual_version else named(tasks, task)


Versions = Annotated[list[Task] | None, Depends(_versions)]


def _exported(caller: Reader, store: Ctx, db: Db, versions: Versions, scanner: Text = "") -> list[list[Cell]]:
    rows = export.rows(db, caller, versions, scanner)
    with store.write() as session:
        audit.record(session, caller.name, "exported", detail=f"{len(rows)} grades")
    return rows


Exported = Annotated[list[list[Cell]], Depends(_exported)]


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
    """Set the caller's own grade of the scan. Other readers' stay. Its images then outlive retention."""
    models = installed(store)
    with store.write() as session:
        seen = _dwi(session, assessment_id)
        chosen = choose(labels.tasks(session), task, str(new.pi_qual_version or ""))
        label = labels.put(session, models, seen, chosen, str(new.label), reader=caller.name, by=caller.name)
        return StoredLabel.model_validate(label)


@router.delete("/assessments/{assessment_id}/labels/{task}", status_code=204, responses=NO_ASSESSMENT)
def remove_label(
    caller: Reader,
    store: Ctx,
    assessment_id: Text,
    task: Text,
    pi_qual_version: Annotated[Text, Query(description="Without it, both versions")] = "",
    reader: Annotated[Text, Query(description="For an administrator: whose grade")] = "",
) -> None:
    """Withdraw the caller's own grade. Sets that were built with it keep it."""
    reader = reader or caller.name
    if labels.only_of(caller) not in (None, reader):
        raise HTTPException(403, "Only an administrator can withdraw another reader's grade.")
    with store.write() as session:
        seen = _dwi(session, assessment_id)
        for version in _versions(session, task, pi_qual_version) or []:
            labels.remove(session, seen, version, reader=reader, by=caller.name)


@router.put("/assessments/{assessment_id}/adjudications/{task}", responses=NO_ASSESSMENT)
def adjudicate(caller: Administrator, store: Ctx, assessment_id: Text, task: Text, new: NewLabel) -> Ruling:
    """Rule on a scan whose readers are tied. Administrators only; a further grade also ends a tie."""
    with store.write() as session:
        seen = _dwi(session, assessment_id)
        chosen = choose(labels.tasks(session), task, str(new.pi_qual_version or ""))
        return Ruling.model_validate(consensus.adjudicate(session, seen, chosen, str(new.label), caller.name))


@router.get("/labels")
def list_labels(
    caller: Reader, db: Db, page: Paging, versions: Versions, scanner: Text = ""
) -> list[StoredLabel]:
    """Newest first: every reader's grades for an administrator, and for a reader their own."""
    rows = page.rows(db, labels.newest(versions, scanner, labels.only_of(caller)))
    return [StoredLabel.model_validate(row) for row in rows]


@router.get("/labels.csv", **CSV)
def export_labels_as_csv(rows: Exported) -> Response:
    """The same grades as a table, with each scan's consensus and figures. The import reads it back."""
    return download("grades.csv", export.COLUMNS, rows)


@router.get("/labels.xlsx", **WORKBOOK)
def export_labels_as_workbook(rows: Exported) -> Response:
    """The same table as a workbook."""
    return download("grades.xlsx", export.COLUMNS, rows)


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
    """Import a CSV or .xlsx with a `label` column, and `assessment_id`, `accession_number`,
    `study_instance_uid` or `patient_id`. An administrator may name others in a `reader` column. If any row is
    bad, the answer names it and nothing is stored."""
    rows = parse_table(file.file.read(), COLUMNS, Path("The file"))
    return import_labels(store, rows, task=task, pi_qual_version=pi_qual_version, by=caller)


@router.get("/labels/suggestions")
def suggest_scans(
    caller: Reader,
    store: Ctx,
    db: Db,
    views: Views,
    task: Text,
    pi_qual_version: Text = "",
    scanner: Text = "",
    count: Annotated[int, Query(ge=1, le=100)] = 10,
) -> list[Suggestion]:
    """Recent scans that the caller has not graded, chosen to differ in look, warp, gland size and scanner.

    Where verdicts are hidden, they are those that other readers have graded, and then the newest.
    """
    versions = _versions(db, task, pi_qual_version) or named(labels.tasks(db), task)
    found = suggestions(db, installed(store), Sight.of(db, caller), versions, caller.name, scanner, count)
    views.note(caller.name, "listed", [each.study.study_uid for each in found])
    return [Suggestion.of(each) for each in found]
