"""The job that adds a known warp to a stored DWI and measures it again, for the commissioning report."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlalchemy import func, select

from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.measure.warp.added_warp import AddedWarp
from prostate_qc.site.commissioning.known_warps import SIZES_MM, KnownWarp, request
from prostate_qc.site.installed import installed
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Assessment, lock_study

if TYPE_CHECKING:
    from prostate_qc.measure.models import Models

RunOnModels = Callable[[Callable[["Models"], Any]], Any]


def recover_known_warp(store: Store, run_on_models: RunOnModels, assessment_id: str) -> None:
    """Make the DWI's next trial, and queue the one after: a live exam then never waits for more than one."""
    key = {"assessment_id": assessment_id, "model_version": installed(store).model_version}
    with store.read() as session:
        assessment = session.get(Assessment, assessment_id)
        step = session.scalar(select(func.count()).select_from(KnownWarp).filter_by(**key)) or 0
        if assessment is None or step == len(SIZES_MM):
            return
        pair, maps = store.files.pair(assessment), store.files.maps(assessment)
    seed = int.from_bytes(assessment_id.encode()) + step
    figures = _trial(run_on_models, pair, maps, SIZES_MM[step], seed) if pair and maps else {}
    with store.write() as session:
        if lock_study(session, assessment.study_id):  # or the patient has been erased meanwhile
            session.merge(KnownWarp(**key, size_mm=SIZES_MM[step], **figures))
            if step + 1 < len(SIZES_MM):
                request(session, assessment_id, step + 1)


def _trial(run_on_models: RunOnModels, pair: Pair, maps: Maps, size_mm: float, seed: int) -> dict[str, float]:
    try:
        added = AddedWarp.behind_gland(pair, maps, size_mm, seed)
        _, after = run_on_models(lambda models: models.measure(added.pair, maps.t2_gland))
    except UnusableImage:
        return {}
    found = added.recovery(maps, after)
    return {"added_mm": found.added_mm, "recovered_mm": found.recovered_mm, "error_mm": found.worst_fifth_mm}
