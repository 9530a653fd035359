"""The jobs on the DBOS queues. One is enqueued in the transaction that calls for it, and may run twice."""

from datetime import timedelta
from enum import Enum, IntEnum
from functools import cache

from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import Engine, update
from sqlalchemy.orm import Session

from prostate_qc.store.columns import now
from prostate_qc.store.tables import Study

APPLICATION = "prostate-qc"
# DBOS runs a job only under the version that queued it. Raise this when a job's name or arguments change: the
# older jobs are then cleared away, and the sweep queues again whatever is still owed.
JOBS_VERSION = "2"
QUEUES = ("preprocess", "inference", "pacs")
PLAN_ASKED_LATELY = timedelta(seconds=10)  # after that its job may be lost
BAND = 300_000_000  # of priorities for each urgency: together they fit a 32-bit column


class Job(Enum):
    PLAN = ("preprocess", "plan")
    READ_T2 = ("preprocess", "read_t2")
    READ_PAIR = ("preprocess", "read_pair")
    DRAW_REPORT = ("preprocess", "draw_report")
    CHECK_T2 = ("inference", "check_t2")
    MEASURE = ("inference", "measure")
    REBUILD = ("inference", "rebuild")
    GRAD_CAM = ("inference", "grad_cam")
    KNOWN_WARPS = ("inference", "known_warps")
    EMBED = ("inference", "embed")
    SEND_REPORT = ("pacs", "send_report")

    def __init__(self, queue: str, workflow: str) -> None:
        self.queue = queue
        self.workflow = workflow


class Urgency(IntEnum):
    """Listed from first served to last."""

    PLANNING = 0
    LIVE = 1
    BACKLOG = 2
    REQUESTED = 3
    ARCHIVE = 4
    IDLE = 5

    def priority(self, arrival: int = 0) -> int:
        """DBOS serves low numbers first; within one urgency that is the latest `arrival`."""
        return (self + 1) * BAND - arrival % BAND


@cache
def client(engine: Engine) -> DBOSClient:
    return DBOSClient(
        system_database_engine=engine,
        serializer=DBOSPortableJSONSerializer(),
        application_name=APPLICATION,
        retry_connection_errors=False,
        lazy=True,
    )


def enqueue(
    session: Session, job: Job, *args: object, priority: int, delay_s: float = 0, once: str | None = None
) -> None:
    """Of jobs with the same name `once`, only the first is run, until finished jobs are cleared away."""
    store = session.info["store"]
    options: EnqueueOptions = {
        "workflow_name": job.workflow,
        "queue_name": job.queue,
        "app_version": JOBS_VERSION,
        "priority": priority,
    }
    if delay_s:
        options["delay_seconds"] = delay_s
    if once:
        options["workflow_id"] = once
    client(store.engine).enqueue_in_transaction(session, options, *args)
    store.bell.ring(session, job.queue)


def request_plan(session: Session, study_id: int) -> None:
    """Have a study planned, unless a plan was asked for a moment ago and has not yet been made."""
    asked = Study.plan_asked_at
    unasked = asked.is_(None) | ~asked.between(now() - PLAN_ASKED_LATELY, now())
    if (
        session.connection()
        .execute(update(Study).where(Study.id == study_id, unasked).values(plan_asked_at=now()))
        .rowcount
    ):
        enqueue(session, Job.PLAN, study_id, priority=Urgency.PLANNING.priority(study_id))


def depths(engine: Engine) -> dict[str, int]:
    """How many jobs are waiting or running on each queue."""
    queued = client(engine).list_queued_workflows(load_input=False, load_output=False)
    return {queue: sum(job.queue_name == queue for job in queued) for queue in QUEUES}
