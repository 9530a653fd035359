"""The volumes that a job works on: from the cache or, where that has lost them, from the received objects."""

from functools import cached_property

from sqlalchemy import select

from prostate_qc.dicom.load import load_diffusion, load_volume
from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.pair import Pair, finite_upright, prepare_pair, prepare_t2
from prostate_qc.imaging.volume import Volume
from prostate_qc.pipeline.jobs.planning import Planned
from prostate_qc.plan.scans import T2, Attempt
from prostate_qc.store.database import Store
from prostate_qc.store.folder.cache import Cache
from prostate_qc.store.folder.disk import LostFile, read_received
from prostate_qc.store.tables import Instance, Study


class Inputs:
    """The files of one planned study. Its methods raise `UnusableImage` for images that cannot be used."""

    def __init__(self, store: Store, current: Planned) -> None:
        self._store, self._study_key = store, current.study_key
        self.cache = Cache(store.files.folder(current.study_key))

    def received(self, key: str) -> bytes:
        """Read a received object by its `Header.key`, if it is still as it came."""
        try:
            return read_received(self.cache.folder, key, self._checksums.get(key))
        except LostFile:
            raise ProstateQCError("some of them are lost or damaged on disk; send the exam again") from None

    def t2(self, t2: T2) -> tuple[Volume, Volume]:
        """Give a T2 upright on its own pixels, and as `prepare_t2` makes it."""
        try:
            return self.cache.sent_and_prepared_t2(t2.stack.fingerprint)
        except LostFile:
            sent = finite_upright(load_volume(t2.stack, self.received))
            self.cache.write_t2(t2.stack.fingerprint, sent, prepared := prepare_t2(sent))
            return sent, prepared

    def prepared_t2(self, t2: T2) -> Volume:
        try:
            return self.cache.t2(t2.stack.fingerprint)
        except LostFile:
            return self.t2(t2)[1]

    def pair(self, assessment_id: str, attempt: Attempt, t2: T2) -> Pair:
        try:
            return self.cache.pair(assessment_id, t2.stack.fingerprint)
        except LostFile:
            dwi = load_diffusion(attempt.images, self.received)
            pair = prepare_pair(self.prepared_t2(t2), dwi, same_frame=attempt.same_frame)
            self.cache.write_pair(assessment_id, pair)
            return pair

    @cached_property
    def _checksums(self) -> dict[str, str | None]:
        own = select(Instance.key, Instance.checksum).join(Study).where(Study.key == self._study_key)
        with self._store.read() as session:
            return dict(session.execute(own).all())
