"""A site's database after many years: copies of one real study's rows, so that each has its real size."""

from datetime import timedelta

import numpy as np
from sqlalchemy import (
    Boolean,
    Column,
    Float,
    Integer,
    MetaData,
    Table,
    Text,
    cast,
    func,
    insert,
    literal,
    null,
    select,
    true,
)

from prostate_qc.store import scanners
from prostate_qc.store.columns import UtcDateTime, now
from prostate_qc.store.database import Store
from prostate_qc.store.outcomes import Outcome
from prostate_qc.store.search import SearchText
from prostate_qc.store.tables import Assessment, Figure, Scan, Study, Visit

SCANNERS = 8
APART = timedelta(minutes=20)
FIRST_ID = 1_000_000

_COPIES = Table(
    "copies",
    MetaData(),
    Column("id", Integer),
    Column("name", Text),
    Column("scanner", Text),
    Column("at", UtcDateTime),
    Column("recommendation", Text),
    Column("status", Text),
    Column("scale", Float),
    prefixes=["TEMPORARY"],
)


def multiply(store: Store, study_uid: str, count: int) -> None:
    """Add `count` studies called 2.25.0 onwards, on `SCANNERS` scanners. One in eleven got `rescan`."""
    copy = _COPIES.c
    with store.write() as session:
        for number in range(SCANNERS):
            scanners.note_contact(session, f"MR{number}")
        _COPIES.create(session.connection())
        session.execute(insert(_COPIES), _copies(count))
        original = session.scalar(select(Study.id).filter_by(study_uid=study_uid))
        scans = session.scalars(select(Scan.id).filter_by(study_id=original)).all()
        times = (
            "first_received_at",
            "last_received_at",
            "received_at",
            "changed_at",
            "acquired_at",
            "scanned_at",
        )
        shared = {
            **dict.fromkeys(("key", "study_uid", "patient_id", "accession_number", "text"), copy.name),
            **dict.fromkeys(times, copy.at),
            **dict.fromkeys(("due_at", "measurements", "embedding"), null()),
            "study_id": copy.id,
            "scanner": copy.scanner,
            "scanners": '["' + copy.scanner + '"]',
            "recommendation": copy.recommendation,
            "has_pixels": literal(False, Boolean),
        }

        def add(kind: type, where: object, **changes: object) -> None:
            columns = kind.__table__.columns
            rows = select(*((shared | changes).get(column.name, column) for column in columns))
            rows = rows.select_from(_COPIES.join(kind.__table__, true())).where(where)
            session.execute(insert(kind.__table__).from_select(list(columns), rows))

        def scan_id(own: object) -> object:
            return copy.id * len(scans) + own - min(scans)

        add(Study, Study.id == original, id=copy.id)
        add(Visit, Visit.study_id == original)
        add(Outcome, Outcome.study_id == original, day=func.date(copy.at))
        add(SearchText, SearchText.study_id == original)
        add(Scan, Scan.study_id == original, id=scan_id(Scan.id))
        figure = {"value": Figure.value * copy.scale, "status": copy.status}
        add(Figure, Figure.scan_id.in_(scans), scan_id=scan_id(Figure.scan_id), **figure)
        add(
            Assessment,
            Assessment.study_id == original,
            id=cast(copy.id, Text),
            scan_id=scan_id(Assessment.scan_id),
        )


def _copies(count: int) -> list[dict[str, object]]:
    started, scales = now(), np.random.default_rng(0).lognormal(0, 0.2, count)
    return [
        {
            "id": FIRST_ID + count - number,
            "name": f"2.25.{number}",
            "scanner": f"MR{number % SCANNERS}",
            "at": started - (number + 1) * APART,
            "recommendation": "rescan" if number % 11 == 0 else "accept",
            "status": "fail" if number % 11 == 0 else "pass",
            "scale": float(scales[number]),
        }
        for number in reversed(range(count))
    ]
