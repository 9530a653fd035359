"""When the next series may be asked for: live exams go first, for the workers and for the disk."""

import time
from datetime import timedelta

from sqlalchemy import func, select

from prostate_qc.errors import ProstateQCError
from prostate_qc.results import StudyState
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Study
from prostate_qc.store.upkeep.readiness import readiness

LOOK_EVERY_S = 0.25
RESTART_S = 60  # a role that died is back well within this
# A study that has not changed for this long is stuck, and waiting for it would help nobody.
LIVE_STUCK, PULLED_STUCK = timedelta(minutes=1), timedelta(minutes=10)


def require_service(store: Store, patience_s: float = 0) -> None:
    """Raise an error unless the listener and the workers run, or come back within `patience_s`."""
    give_up_at = time.monotonic() + patience_s
    while down := [part for part, is_up in readiness(store).items() if not is_up and part != "disk"]:
        if time.monotonic() >= give_up_at:
            raise ProstateQCError(
                f"The service of {store.settings.data_dir} is not ready ({', '.join(down)}). "
                "Start it with `prostate-qc serve`, and give `pull` the same settings."
            )
        time.sleep(1)


def wait_for_turn(store: Store, study_uid: str, *, ahead: int, keep_free_mb: int) -> None:
    """Wait until no live exam is under way, and fewer than `ahead` other pulled ones are."""
    under_way = select(func.count()).where(
        Study.state.in_([StudyState.RECEIVING, StudyState.PROCESSING]), Study.study_uid != study_uid
    )
    while True:
        require_service(store, RESTART_S)
        if (free_mb := store.files.free_mb()) < (least_mb := store.settings.min_free_mb + keep_free_mb):
            raise ProstateQCError(
                f"Only {free_mb:,.0f} MB of disk are free, and {least_mb:,} MB are kept for live exams "
                "(min_free_mb and --keep-free-mb)."
            )
        with store.read() as session:
            live = session.scalar(under_way.where(~Study.pulled, Study.changed_at > now() - LIVE_STUCK))
            pulled = session.scalar(under_way.where(Study.pulled, Study.changed_at > now() - PULLED_STUCK))
        if not live and (pulled or 0) < ahead:
            return
        time.sleep(LOOK_EVERY_S)
