"""Taking in one received object. This runs before every acknowledgement, so its statements are prebuilt."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, bindparam, insert, select, update
from sqlalchemy.orm import Session

from prostate_qc.dicom.header import Header
from prostate_qc.dicom.limits import MAX_IMAGES_PER_STUDY, OUT_OF_RESOURCES, Refused, check_limit
from prostate_qc.dicom.parse import read_header
from prostate_qc.results import StudyDocument, StudyState
from prostate_qc.store import jobs
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store, upsert
from prostate_qc.store.files import Draft
from prostate_qc.store.tables import Instance, Study, Visit, body_of, lock_study

SURE_PAUSE = timedelta(seconds=2)  # a sender has paused by then, even if the listener died before saying so

_COUNT_OBJECT = (
    update(Study)
    .where(Study.key == bindparam("exam_key"))
    .values(
        state=StudyState.RECEIVING,
        arriving=True,
        has_pixels=True,
        revision=Study.revision + 1,
        received=Study.received + 1,
    )
    .returning(Study.id, Study.received)
)
_FIND_INSTANCE = select(Instance.id, Instance.has_pixels).where(
    Instance.study_id == bindparam("study_id"), Instance.key == bindparam("key")
)
_ADD_INSTANCE = insert(Instance)
_readers = ThreadPoolExecutor(max_workers=8)


@dataclass(frozen=True)
class Origin:
    """Which scanner made an object, and whether it was `pulled` from an archive rather than sent live."""

    scanner: str
    pulled: bool = False
    reports_wanted: bool = True


@contextmanager
def drafted(store: Store, data: bytes) -> Iterator[tuple[Header, Draft]]:
    """The object on disk and its header, which another thread reads while this one waits for the disk."""
    if store.files.free_mb() - len(data) / 2**20 < store.settings.min_free_mb:
        raise Refused(OUT_OF_RESOURCES, "disk_full", "The disk is nearly full.")
    with Draft(store.files.incoming) as draft:
        reading = _readers.submit(read_header, data)
        draft.write(data)
        yield reading.result(), draft


def take_in(store: Store, header: Header, draft: Draft, origin: Origin) -> int | None:
    """Make the object survive a power cut, and return its study's id, or None if it was there already."""
    header = header.model_copy(update={"scanner": origin.scanner})
    exam_key, key, record = header.exam_key, header.key, header.model_dump_json()
    with store.turn, store.engine.connect() as connection:
        at = now()
        arrival = {"exam_key": exam_key, "last_received_at": at, "changed_at": at, "due_at": at + SURE_PAUSE}
        if (study := connection.execute(_COUNT_OBJECT, arrival).first()) is None:
            _add_study(connection, header, origin)
            study = connection.execute(_COUNT_OBJECT, arrival).one()
        identity = {"study_id": study.id, "key": key}
        known = connection.execute(_FIND_INSTANCE, identity).first()
        if known is None:
            check_limit(study.received, MAX_IMAGES_PER_STUDY, "images in a study")
            connection.execute(_ADD_INSTANCE, identity | {"header": record, "received_at": at})
        elif known.has_pixels:
            return None  # without a commit, so that a resend changes nothing
        else:  # sent again after retention deleted its pixels
            connection.execute(update(Instance).filter_by(id=known.id).values(has_pixels=True, header=record))
        draft.place(store.files.make_folder(exam_key) / f"{key}.dcm")
        connection.commit()
    return study.id


def request_plan(session: Session, study_id: int) -> None:
    jobs.enqueue(session, jobs.Job.PLAN, study_id, priority=jobs.Urgency.PLANNING.priority(study_id))


def note_pause(session: Session, study_id: int, since_s: float) -> None:
    """The sender has stopped for now, unless an object has come in the last `since_s`."""
    is_still = Study.last_received_at <= now() - timedelta(seconds=since_s)
    session.connection().execute(update(Study).where(Study.id == study_id, is_still).values(arriving=False))


def note_transfer(session: Session, study_id: int, series_uids: Collection[str], *, broke_off: bool) -> None:
    """Record that the transfer of some series broke off, or that they have since been sent to the end."""
    if study := lock_study(session, study_id):
        before = set(study.cut_short)
        if (after := before | {*series_uids} if broke_off else before - {*series_uids}) != before:
            study.cut_short = sorted(after)
            request_plan(session, study_id)


def _add_study(connection: Connection, header: Header, origin: Origin) -> None:
    scanner = origin.scanner
    who = {name: getattr(header, name) for name in ("patient_id", "patient_name", "accession_number")}
    empty = StudyDocument(
        study_instance_uid=header.study_instance_uid,
        scanner=scanner,
        scanners=[scanner],
        acquired_at=header.acquired_at,
        state=StudyState.RECEIVING,
        revision=0,
        recommendation=None,
        series=[],
        assessments=[],
        **who,
    )
    row: dict[str, object] = {"key": header.exam_key, "study_uid": header.study_instance_uid}
    row |= {"body": body_of(empty), "scanner": scanner, "acquired_at": header.acquired_at}
    row |= {"scanners": [scanner], "pulled": origin.pulled, "reports_wanted": origin.reports_wanted}
    new = upsert(connection, Study).values(row | who).on_conflict_do_nothing().returning(Study.id)
    if study_id := connection.scalar(new):
        visit = {"scanner": scanner, "scanned_at": header.acquired_at, "received_at": now()}
        connection.execute(insert(Visit).values(study_id=study_id, has_scans=False, **visit))
