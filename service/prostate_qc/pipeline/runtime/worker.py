"""The preprocess and inference roles: each takes jobs from its DBOS queue and runs them in a sandbox."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer
from sqlalchemy import Engine, event
from sqlalchemy.exc import OperationalError

from prostate_qc.pipeline.jobs import housekeeping
from prostate_qc.pipeline.jobs.failures import note_failure
from prostate_qc.pipeline.runtime import upkeep
from prostate_qc.pipeline.runtime.chores import every, heartbeat, in_background, wait_for
from prostate_qc.pipeline.runtime.lanes import PAUSE_S, Lanes
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.store.database import Store
from prostate_qc.store.heartbeats import ServiceRole
from prostate_qc.store.jobs import APPLICATION, JOBS_VERSION, Job, client

POLL_S = 1.0  # only a fallback: the bell, and the end of each job, prompt a look at the queue
# DBOS frees a job's place a moment after the job returns, and offers no hook for that moment.
LOOK_AGAIN_S = (0.008, 0.015, 0.04, 0.15)


def run_worker(store: Store, role: ServiceRole, stop: threading.Event) -> None:
    """Take the role's jobs until `stop` is set."""

    def set_width(width: int) -> None:
        client(store.engine).register_queue(role, worker_concurrency=width, polling_interval_sec=POLL_S)

    lanes = Lanes(role, store.settings, set_width)
    try:
        lanes.open()
        set_width(1)
        handlers: dict[Job, Callable[..., None]] = {
            job: partial(_run_in_sandbox, store, lanes, job) for job in Job if job.queue == role
        }
        if role is ServiceRole.PREPROCESS and store.settings.pacs:
            from prostate_qc.pipeline.jobs.pacs import send_report  # no other worker needs pydicom

            client(store.engine).register_queue("pacs", worker_concurrency=1, polling_interval_sec=POLL_S)
            handlers[Job.SEND_REPORT] = partial(send_report, store)
        with heartbeat(store, role, lambda: lanes.can_start) as process:
            _take_jobs(store, process, handlers)
            in_background(partial(_answer_bell, store, role))
            every(PAUSE_S, lanes.mend)
            housekeeping.start(store, role)
            if role is ServiceRole.PREPROCESS:
                upkeep.start(store)
            wait_for(stop)
            lanes.close()
    finally:
        lanes.close()


def _take_jobs(store: Store, process: str, handlers: dict[Job, Callable[..., None]]) -> None:
    DBOS(
        config={
            "name": APPLICATION,
            "application_version": JOBS_VERSION,
            "executor_id": process,
            "system_database_url": store.engine.url.render_as_string(hide_password=False),
            "system_database_engine": _patient_engine(store),
            "serializer": DBOSPortableJSONSerializer(),
            "run_migrations": False,
            "use_listen_notify": False,
            "notification_listener_polling_interval_sec": 3600,  # no job waits for a message
            "scheduler_polling_interval_sec": 3600,  # and none is scheduled
            "log_level": "ERROR",
        }
    )
    for job, handler in handlers.items():
        _register(job, handler)
    DBOS.listen_queues(sorted({job.queue for job in handlers}))
    DBOS.launch()


def _patient_engine(store: Store) -> Engine:
    """One that waits for the database. After a long outage DBOS's own retries are up to 90 s apart."""
    engine = Store(store.settings).engine

    @event.listens_for(engine, "do_connect")
    def connect(dialect: Any, _: object, args: list[Any], options: dict[str, Any]) -> object:
        while True:
            with suppress(dialect.loaded_dbapi.OperationalError):
                return dialect.connect(*args, **options)
            time.sleep(PAUSE_S)

    return engine


def _register(job: Job, handler: Callable[..., None]) -> None:
    @DBOS.step(name=job.workflow)
    def step(*args: object) -> None:
        _when_database_allows(handler, *args)

    @DBOS.workflow(name=job.workflow)
    def workflow(*args: object) -> None:
        try:
            step(*args)
        finally:
            in_background(partial(_look_again, job.queue))


def _look_again(queue: str) -> None:
    for delay_s in LOOK_AGAIN_S:
        time.sleep(delay_s)
        DBOS.wake_queue(queue)


def _answer_bell(store: Store, queue: str) -> None:
    for _ in store.bell.rings(queue, timeout_s=30):
        DBOS.wake_queue(queue)


def _when_database_allows(work: Callable[..., None], *args: object) -> None:
    while True:
        try:
            return work(*args)
        except OperationalError:
            time.sleep(PAUSE_S)


def _run_in_sandbox(store: Store, lanes: Lanes, job: Job, *args: object) -> None:
    began = time.monotonic()
    reply = lanes.run(job.workflow, *args)
    facts = {"job": job.workflow, "subject": args[0], "seconds": round(time.monotonic() - began, 3)}
    if reply.outcome == "done":
        log.debug("Done", extra=facts)
    else:
        log.error("Gave up", extra=facts | {"cause": reply.cause})
        _when_database_allows(note_failure, store, job, args[0], reply.cause)
