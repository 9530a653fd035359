"""Chores that look after the stored data: retention, leftovers, and timers that a stepped clock has upset."""

import math
import time

from sqlalchemy import select

from prostate_qc.pipeline.runtime.chores import every
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.folder.leftovers import delete_leftovers
from prostate_qc.store.jobs import client
from prostate_qc.store.tables import Study, lock_study
from prostate_qc.store.upkeep import retention

LEAST_STEP_S = 1.0  # time daemons slew the clock for anything less


def start(store: Store) -> None:
    """Start the chores. Several replicas may do them at once, without harm."""
    counted_at, clock_offset_s = time.monotonic(), math.inf

    def apply_retention() -> None:
        nonlocal counted_at
        counted_at, measured_s = time.monotonic(), time.monotonic() - counted_at
        retention.count_running_time(store, measured_s)
        retention.delete_old_pixels(store)
        store.purge_log()

    def watch_clock() -> None:
        """The first look counts as a step, since the clock may have been set while the service was down."""
        nonlocal clock_offset_s
        offset_s = time.time() - time.monotonic()
        if (step_s := clock_offset_s - offset_s) > LEAST_STEP_S:
            _end_timers(store)
            if math.isfinite(step_s):
                log.warning("The clock was set back", extra={"seconds": round(step_s)})
        clock_offset_s = offset_s

    def clear_leftovers() -> None:
        delete_leftovers(store)

    every(1, watch_clock)
    every(60, apply_retention)
    every(6 * 3600, clear_leftovers)


def _end_timers(store: Store) -> None:
    """Let every timer ring now. A study that is planned too early just sets its timer again."""
    with store.read() as session:
        waiting = session.scalars(select(Study.id).where(Study.due_at > now())).all()
    for study_id in waiting:
        with store.write() as session:
            if (study := lock_study(session, study_id)) and study.due_at:
                study.due_at = now()
    queues = client(store.engine)
    for job in queues.list_workflows(status="DELAYED", load_input=False, load_output=False):
        if (late_s := (job.created_at or 0) / 1000 - time.time()) > 0:  # it was queued "in the future"
            due_ms = (job.delay_until_epoch_ms or 0) - round(1000 * late_s)
            queues.set_workflow_delay(job.workflow_id, delay_until_epoch_ms=due_ms)
