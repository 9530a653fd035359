"""The readers' pages: their own grades, and the reading view."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.assess.prototypes import DISTORTION, SHOTS
from prostate_qc.site.grading import consensus, labels
from prostate_qc.site.grading.consensus import Graded
from prostate_qc.site.grading.labels import Label
from prostate_qc.site.grading.names import ScanName
from prostate_qc.site.grading.suggestions import reading_list, suggestions
from prostate_qc.site.installed import installed
from prostate_qc.site.tasks import Task, in_words, with_key
from prostate_qc.store import scanners
from prostate_qc.store.blinding import Sight
from prostate_qc.store.tables import Assessment
from prostate_qc.web.access import Reader
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Text
from prostate_qc.web.lookup import find_assessment
from prostate_qc.web.paging import Paging
from prostate_qc.web.read_audit import Views
from prostate_qc.web.templating import TEMPLATES, render

SUGGESTED = 6
Skipped = Annotated[int, Query(ge=0, le=1000)]

router = APIRouter(include_in_schema=False)
TEMPLATES.filters.update(in_words=in_words)


def _task(_: Reader, db: Db, task: Text = DISTORTION) -> Task:
    return with_key(labels.tasks(db), task)


Chosen = Annotated[Task, Depends(_task)]


@router.get("/labels")
def labels_page(
    request: Request,
    caller: Reader,
    store: Ctx,
    db: Db,
    views: Views,
    page: Paging,
    task: Chosen,
    scanner: Text = "",
) -> Response:
    """Even an administrator sees only their own grades here, so that they can read too."""
    scans = consensus.graded(db, task, scanner)
    suggested = suggestions(
        db, installed(store), Sight.of_anyone(db), [task], caller.name, scanner, SUGGESTED
    )
    own = page.rows(db, labels.newest([task], scanner, caller.name))
    tied = [] if labels.only_of(caller) else _tied(db, scans)
    studies = [each.study for each in suggested + tied] + [label.scan.study for label in own]
    views.note(caller.name, "listed", [study.study_uid for study in studies])
    grades = [scan.grades[caller.name].label for scan in scans if caller.name in scan.grades]
    return render(
        request,
        caller,
        "labels.html",
        tasks=labels.tasks(db),
        task=task,
        scanner=scanner,
        query=urlencode({"task": task.key, "scanner": scanner}),
        scanners=scanners.profiles(db),
        counts={name: grades.count(name) for name in task.classes},
        by_others=len(scans) - len(grades),
        shots=SHOTS,
        suggested=suggested,
        tied=tied,
        own=own,
        page=page,
        name_of=ScanName.of,
    )


@router.get("/reading")
def next_to_read(caller: Reader, db: Db, task: Chosen, scanner: Text = "", skip: Skipped = 0) -> Response:
    """Go to the reader's next scan, past those they have skipped, or back to their grades if none is left."""
    query = {"task": task.key, "scanner": scanner}
    if waiting := reading_list(db, [task], caller.name, scanner, skip + 1)[skip:]:
        return RedirectResponse(f"/reading/{waiting[0].id}?{urlencode(query | {'skip': skip})}", 303)
    return RedirectResponse(f"/labels?{urlencode(query)}", 303)


@router.get("/reading/{assessment_id}")
def reading_page(
    request: Request,
    caller: Reader,
    db: Db,
    views: Views,
    assessment_id: Text,
    task: Chosen,
    scanner: Text = "",
    skip: Skipped = 0,
    adjudicate: bool = False,
) -> Response:
    """It shows no verdict, in shadow mode or out of it."""
    assessment, query = find_assessment(db, assessment_id), urlencode({"task": task.key, "scanner": scanner})
    views.note(caller.name, "viewed", [assessment.study.study_uid])
    own = select(Label).filter_by(reader=caller.name, **labels.of_task(task))
    given = db.scalar(own.filter_by(scan_id=assessment.scan_id))
    return render(
        request,
        caller,
        "reading.html",
        assessment=assessment,
        name=ScanName.of(assessment.scan, assessment.study),
        task=task,
        keys=_keys(task),
        given=None if adjudicate else given,
        graded=len(db.scalars(own.with_only_columns(Label.scan_id)).all()),
        adjudicate=adjudicate,
        after=f"/labels?{query}" if adjudicate else f"/reading?{query}&skip={skip}",
        skipping=f"/reading?{query}&skip={min(skip + (given is None), 1000)}",
        back=f"/labels?{query}",
    )


def _tied(session: Session, scans: list[Graded]) -> list[Assessment]:
    waiting = [scan.assessment_id for scan in scans if scan.label is None]
    return list(session.scalars(select(Assessment).where(Assessment.id.in_(waiting)).order_by(Assessment.id)))


def _keys(task: Task) -> dict[str, str]:
    """Give each answer a key: its first character, or b and w for two classes that begin alike."""
    initials = [answer[0] for answer in task.choices]
    return dict(zip(task.choices, initials if len(set(initials)) > 1 else "bw", strict=True))
