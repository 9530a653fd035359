"""Taking in one received object. This runs before every acknowledgement, so its statements are prebuilt."""

import zlib
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, bindparam, insert, select, update
from sqlalchemy.orm import Session, aliased

from prostate_qc.dicom.header import Header, digest
from prostate_qc.dicom.limits import MAX_IMAGES_PER_STUDY, OUT_OF_RESOURCES, Refused, check_limit
from prostate_qc.dicom.parse import read_header
from prostate_qc.results import StudyDocument, StudyState
from prostate_qc.store import search
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store, upsert
from prostate_qc.store.folder.disk import Draft, LostFile, checksum, read_received
from prostate_qc.store.jobs import request_plan
from prostate_qc.store.tables import (
    Instance,
    Study,
    Visit,
    body_of,
    lock_study,
    reopen_failed,
)

SURE_PAUSE = timedelta(seconds=2)  # a sender has paused by then, even if the listener died before saying so

_other = aliased(Study)
_OTHER_PATIENTS = select(_other.id).where(
    _other.study_uid == bindparam("uid"), _other.key != bindparam("exam_key")
)
_COUNT_OBJECT = (
    update(Study)
    .where(Study.key == bindparam("exam_key"))
    .values(
        state=StudyState.RECEIVING,
        arriving=True,
        has_pixels=True,
        moved=False,
        revision=Study.revision + 1,
        received=Study.received + 1,
    )
    .returning(Study.id, Study.received, Study.pulled, _OTHER_PATIENTS.exists().label("is_shared"))
)
_FIND_INSTANCE = select(Instance).where(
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


@dataclass(frozen=True)
class Arrival:
    """An object that is on disk but has no name yet, with the checksums of an `Instance`."""

    file: Draft
    checksum: str
    image: str


@contextmanager
def drafted(store: Store, data: bytes) -> Iterator[tuple[Header, Arrival]]:
    """Put an object on disk. Another thread reads its header while this one waits for the disk."""
    if store.files.free_mb() - len(data) / 2**20 < store.settings.min_free_mb:
        raise Refused(OUT_OF_RESOURCES, "disk_full", "The disk is nearly full.")
    with Draft(store.files.incoming) as draft:
        reading = _readers.submit(_read, data, draft)
        draft.write(data)
        yield reading.result()


def _read(data: bytes, draft: Draft) -> tuple[Header, Arrival]:
    header = read_header(data)
    of_pixels = zlib.crc32(memoryview(data)[header.pixels.offset :]) if header.pixels else 0
    return header, Arrival(
        draft, checksum(data), digest(header.series_instance_uid, header.identity, of_pixels)
    )


def take_in(store: Store, header: Header, arrival: Arrival, origin: Origin) -> int | None:
    """Make the object survive a power cut, and return its study's id, or None if it changes nothing."""
    exam_key, key = header.exam_key, header.key
    with store.turn, store.engine.connect() as connection:
        at = now()
        whose = {"exam_key": exam_key, "uid": header.study_instance_uid}
        counted = whose | {"last_received_at": at, "changed_at": at, "due_at": at + SURE_PAUSE}
        if (study := connection.execute(_COUNT_OBJECT, counted).first()) is None:
            _add_study(connection, header, origin)
            study = connection.execute(_COUNT_OBJECT, counted).one()
        identity = {"study_id": study.id, "key": key}
        if (known := connection.execute(_FIND_INSTANCE, identity).first()) is None:
            check_limit(study.received, MAX_IMAGES_PER_STUDY, "images in a study")
            new = identity | _columns(header, arrival, origin.scanner) | {"received_at": at}
            connection.execute(_ADD_INSTANCE, new)
            if study.pulled and not origin.pulled:  # a pull of today's exams got here before the console
                connection.execute(
                    update(Study).filter_by(id=study.id).values(pulled=False, reports_wanted=True)
                )
        else:
            stored = Header.model_validate_json(known.header)
            if not (_is_correction(known, stored, header, arrival) or _is_lost(store, known, stored)):
                return None  # without a commit, so that a plain resend changes nothing
            again = _columns(header, arrival, stored.scanner) | {"has_pixels": True, "moved": False}
            connection.execute(update(Instance).filter_by(id=known.id).values(again))
            reopen_failed(connection, study.id)
        if study.is_shared:
            _take_from(connection, connection.scalars(_OTHER_PATIENTS, whose).all(), arrival.image)
        arrival.file.place(store.files.make_folder(exam_key) / f"{key}.dcm")
        connection.commit()
    return study.id


def note_pause(session: Session, study_id: int, since_s: float) -> None:
    """The sender has stopped for now, unless an object has come in the last `since_s`."""
    since = timedelta(seconds=since_s)
    is_still = ~Study.last_received_at.between(now() - since, now() + SURE_PAUSE)  # or the clock was set back
    session.connection().execute(update(Study).where(Study.id == study_id, is_still).values(arriving=False))


def note_transfer(session: Session, study_id: int, series_uids: Collection[str], *, broke_off: bool) -> None:
    """Record that the transfer of some series broke off, or that they have since been sent to the end."""
    if study := lock_study(session, study_id):
        before = set(study.cut_short)
        if (after := before | {*series_uids} if broke_off else before - {*series_uids}) != before:
            study.cut_short = sorted(after)
            request_plan(session, study_id)


def _columns(header: Header, arrival: Arrival, scanner: str) -> dict[str, object]:
    record = header.model_copy(update={"scanner": scanner}).model_dump_json()
    return {"header": record, "checksum": arrival.checksum, "image": arrival.image}


def _is_correction(known: Row[Any], stored: Header, header: Header, arrival: Arrival) -> bool:
    """Tell whether this is the same image with new details, or back from another patient ID."""
    is_recoded = (
        stored.pixels and header.pixels and stored.pixels.transfer_syntax != header.pixels.transfer_syntax
    )
    is_changed = (stored.patient_name, stored.accession_number) != (
        header.patient_name,
        header.accession_number,
    )
    return bool((is_changed or known.moved) and (known.image in (None, arrival.image) or is_recoded))


def _is_lost(store: Store, known: Row[Any], stored: Header) -> bool:
    """Tell whether the stored file is gone or damaged. One without a checksum must at least still be read."""
    try:
        data = read_received(store.files.folder(stored.exam_key), known.key, known.checksum)
        return not known.has_pixels or (not known.checksum and read_header(data).pixels != stored.pixels)
    except (LostFile, Refused):
        return True


def _take_from(connection: Connection, other_patients: Iterable[int], image: str) -> None:
    """Follow a corrected patient ID: the same image no longer counts in the earlier one's study."""
    for other in other_patients:
        copies = update(Instance).filter_by(study_id=other, image=image, moved=False)
        if connection.execute(copies.values(moved=True)).rowcount:
            connection.execute(
                update(Study).filter_by(id=other).values(received=Study.received + 1, due_at=now())
            )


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
        search.note(connection, study_id, **who)
        visit = {"scanner": scanner, "scanned_at": header.acquired_at, "received_at": now()}
        connection.execute(insert(Visit).values(study_id=study_id, has_scans=False, **visit))
