"""Which series were cut short in transfer. Images that may not have arrived are no reason to scan again."""

import threading
from datetime import timedelta
from typing import NamedTuple, Self

from sqlalchemy import select

from prostate_qc.dicom.header import Header
from prostate_qc.pipeline.runtime.chores import surviving
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.intake import note_transfer
from prostate_qc.store.tables import Instance, Study

LONGEST_OUTAGE = timedelta(days=1)  # after which the patient has long gone
MAX_OWED = 50_000  # objects; more than consoles send while a disk stays full for a day


def note_interrupted(store: Store) -> None:
    """Note the series that were arriving when a listener last died, which left it no time to do so."""
    recent = select(Study.id).where(Study.last_received_at > now() - LONGEST_OUTAGE)
    with surviving("note the transfers that were interrupted"), store.write() as session:
        for study_id in session.scalars(recent.where(Study.arriving)).all():
            own = select(Instance.header).filter_by(study_id=study_id)
            if last := session.scalar(own.order_by(Instance.id.desc()).limit(1)):
                series_uid = Header.model_validate_json(last).series_instance_uid
                note_transfer(session, study_id, [series_uid], broke_off=True)


class SeriesKey(NamedTuple):
    exam_key: str
    uid: str

    @classmethod
    def of(cls, header: Header) -> Self:
        return cls(header.exam_key, header.series_instance_uid)


class Owed:
    """The objects that were refused or half received, whichever association is to bring them again."""

    def __init__(self) -> None:
        self._objects: dict[SeriesKey, set[str]] = {}
        self._count = 0
        self._lock = threading.Lock()

    def __contains__(self, series: SeriesKey) -> bool:
        return series in self._objects

    def add(self, header: Header) -> None:
        """Note an object, forgetting the oldest series if there are too many."""
        with self._lock:
            owed = self._objects.setdefault(SeriesKey.of(header), set())
            self._count += header.sop_instance_uid not in owed
            owed.add(header.sop_instance_uid)
            while self._count > MAX_OWED:
                self._count -= len(self._objects.pop(next(iter(self._objects))))

    def settle(self, header: Header) -> bool:
        """Note that an object has come, and tell whether it was owed."""
        with self._lock:
            if header.sop_instance_uid not in (owed := self._objects.get(SeriesKey.of(header), set())):
                return False
            owed.remove(header.sop_instance_uid)
            self._count -= 1
            if not owed:
                del self._objects[SeriesKey.of(header)]
            return True


class Transfer:
    """The series that one association brings.

    A series is cut short while an object of it is owed, or from when its association breaks off in it. That
    ends when it brings a new image again, or is resent to its end.
    """

    def __init__(self, store: Store, owed: Owed) -> None:
        self._store, self._owed = store, owed
        self._counts: dict[SeriesKey, int] = {}
        self._interleaved: set[SeriesKey] = set()
        self._latest: SeriesKey | None = None
        self._noted: dict[SeriesKey, bool] = {}

    def stored(self, header: Header, *, is_new: bool) -> None:
        """Note an object that was acknowledged."""
        series, was_owed = SeriesKey.of(header), self._owed.settle(header)
        if self._latest and series != self._latest:
            if series in self._counts:
                self._interleaved |= {series, self._latest}
            elif self._latest not in self._interleaved:
                self._ended(self._latest)
        self._counts[series], self._latest = self._counts.get(series, 0) + 1, series
        if is_new or was_owed:
            self._note(series, broke_off=series in self._owed)

    def lost(self, header: Header) -> None:
        """Note an object that was refused, or of which only the start has come."""
        self._owed.add(header)
        self._note(SeriesKey.of(header), broke_off=True)

    def broke_off(self) -> None:
        """Note that the association has failed, without a sign of what was to come next."""
        for series in self._interleaved | ({self._latest} if self._latest else set()):
            self._note(series, broke_off=True)

    def released(self) -> None:
        """Note that the sender has finished."""
        for series in self._counts:
            self._ended(series)

    def _ended(self, series: SeriesKey) -> None:
        if self._counts[series] > 1:  # a console that opens an association for each image says nothing so
            self._noted.pop(series, None)  # another listener may have noted something since
            self._note(series, broke_off=series in self._owed)

    def _note(self, series: SeriesKey, *, broke_off: bool) -> None:
        if self._noted.get(series) == broke_off:
            return
        with surviving("note a transfer"):
            with self._store.read() as session:
                study = session.execute(
                    select(Study.id, Study.cut_short).filter_by(key=series.exam_key)
                ).first()
            if study is None:  # its first object will find out what is owed
                return
            if (series.uid in study.cut_short) != broke_off:
                with self._store.write() as session:
                    note_transfer(session, study.id, [series.uid], broke_off=broke_off)
            self._noted[series] = broke_off
