"""The page on which prototype sets and ensembles are built, reviewed and activated."""

from fastapi import APIRouter, Request, Response

from prostate_qc.assess.prototypes import SHOTS
from prostate_qc.site.adaptation import lifecycle
from prostate_qc.site.adaptation.document import document
from prostate_qc.site.grading import consensus, labels
from prostate_qc.site.installed import installed
from prostate_qc.store import scanners
from prostate_qc.web.access import Reader
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.paging import Paging
from prostate_qc.web.templating import render

router = APIRouter(include_in_schema=False)


@router.get("/prototypes")
def prototypes_page(request: Request, caller: Reader, store: Ctx, db: Db, page: Paging) -> Response:
    graded = {task: consensus.graded(db, task) for task in labels.tasks(db)}
    reader, models = labels.only_of(caller), installed(store)
    return render(
        request,
        caller,
        "prototypes.html",
        graded=graded,
        counts={task: consensus.counts(task, scans, reader) for task, scans in graded.items()},
        scanners=scanners.profiles(db),
        shots=SHOTS,
        refit_patients=lifecycle.ENSEMBLE_PATIENTS_PER_CLASS,
        adaptations=[document(db, models, row, caller) for row in page.rows(db, lifecycle.newest(db))],
        page=page,
    )
