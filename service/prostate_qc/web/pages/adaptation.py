"""The readers' pages: label scans, and manage prototype sets."""

from fastapi import APIRouter, Request, Response

from prostate_qc.assess.prototypes import DISTORTION, SHOTS
from prostate_qc.site import adaptation, labels
from prostate_qc.site.prototype_sets import installed
from prostate_qc.site.tasks import choose
from prostate_qc.store import scanners
from prostate_qc.web.access import Reader
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Paging, Text
from prostate_qc.web.read_audit import Views
from prostate_qc.web.templating import render

SUGGESTED = 6

router = APIRouter(include_in_schema=False)


@router.get("/labels")
def labels_page(
    request: Request,
    caller: Reader,
    store: Ctx,
    db: Db,
    views: Views,
    page: Paging,
    task: Text = DISTORTION,
    scanner: Text = "",
) -> Response:
    """`task` is a name, or as in 'pi_qual v1' a name and a version."""
    tasks, (name, _, version) = labels.tasks(db), task.partition(" ")
    chosen = choose(tasks, name, version)
    suggested = labels.suggestions(db, installed(store), chosen.name, scanner, SUGGESTED)
    labelled = db.scalars(labels.newest(chosen.name, scanner).limit(page.limit + 1).offset(page.offset)).all()
    shown = [*suggested, *(label.assessment for label in labelled[: page.limit])]
    views.note(caller.name, "listed", [scan.study.study_uid for scan in shown])
    return render(
        request,
        caller,
        "labels.html",
        tasks=tasks,
        task=chosen,
        scanner=scanner,
        scanners=scanners.profiles(db),
        counts=labels.counts(db, chosen, scanner),
        shots=SHOTS,
        suggested=suggested,
        labelled=labelled[: page.limit],
        page=page,
        has_more=len(labelled) > page.limit,
    )


@router.get("/prototypes")
def prototypes_page(request: Request, caller: Reader, store: Ctx, db: Db, page: Paging) -> Response:
    rows = adaptation.newest(db, page.limit + 1, page.offset)
    return render(
        request,
        caller,
        "prototypes.html",
        counts={task: labels.counts(db, task) for task in labels.tasks(db)},
        scanners=scanners.profiles(db),
        shots=SHOTS,
        refit_patients=adaptation.ENSEMBLE_PATIENTS_PER_CLASS,
        adaptations=[adaptation.document(db, installed(store), row) for row in rows[: page.limit]],
        page=page,
        has_more=len(rows) > page.limit,
    )
