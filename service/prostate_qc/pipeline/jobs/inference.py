"""The inference worker's jobs. Each public method is a `Job`, runs in the sandbox, and may run twice."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from sqlalchemy import select

from prostate_qc.assess.policy import cannot_assess, judge
from prostate_qc.dicom.header import digest
from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE
from prostate_qc.measure.protonet_version import embedder_version
from prostate_qc.pipeline.jobs.model_host import ModelHost
from prostate_qc.pipeline.jobs.outcomes import conclude, unfinished
from prostate_qc.pipeline.jobs.requests import request_embedding
from prostate_qc.results import Note
from prostate_qc.site import prototype_sets
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.database import Store
from prostate_qc.store.files import (
    grad_cam_name,
    read_pair,
    read_t2,
    volume_from_bytes,
    volume_to_bytes,
    write_durably,
)
from prostate_qc.store.tables import Assessment


class Inference:
    def __init__(self, store: Store) -> None:
        settings = store.settings
        bundle = settings.bundle or DEFAULT_BUNDLE
        self._store = store
        self._host = ModelHost(bundle, settings.device)
        self._embedder_version = embedder_version(bundle)
        with store.write() as session:
            prototype_sets.criteria_for(store, session, "")  # a faulty bundle stops the start
            support = select(Assessment).filter_by(support=True, has_pixels=True)
            for assessment in session.scalars(
                support.where(Assessment.embedder_version != self._embedder_version)
            ):
                request_embedding(session, assessment)

    def find_gland(self, study_key: str, fingerprint: str) -> None:
        """Work ahead. If there is no gland, the attempt will say so."""
        folder = self._store.files.folder(study_key)
        with suppress(UnusableImage, FileNotFoundError):
            self._gland(folder, fingerprint, lambda: read_t2(folder, fingerprint))

    def measure(self, assessment_id: str) -> None:
        if (work := unfinished(self._store, assessment_id)) is None:
            return
        pair = read_pair(work.folder, assessment_id, work.t2.fingerprint)
        try:
            gland = self._gland(work.folder, work.t2.fingerprint, lambda: pair.t2)
            measurements, maps = self._host.run(lambda models: models.measure(pair, gland))
        except UnusableImage as error:
            conclude(self._store, assessment_id, cannot_assess(Note(code=error.code, text=str(error))))
            return
        if maps:
            write_durably(work.folder / f"{assessment_id}.maps", maps.to_bytes())
        with self._store.read() as session:
            criteria = prototype_sets.criteria_for(self._store, session, work.scanner)
        finding = judge(measurements, work.attempt.acquisition.faults, criteria)
        conclude(self._store, assessment_id, finding, measurements, self._embedder_version)

    def grad_cam(self, assessment_id: str, prototype_set: str, prototypes: list[list[float]]) -> None:
        if stored := self._stored(assessment_id):
            folder, pair, gland = stored
            heat = self._host.run(lambda models: models.grad_cam(pair, gland, np.array(prototypes)))
            write_durably(folder / grad_cam_name(assessment_id, prototype_set), volume_to_bytes(heat))
            with self._store.write() as session:
                self._store.bell.ring(session, STUDIES)

    def embed(self, assessment_id: str) -> None:
        if stored := self._stored(assessment_id):
            _, pair, gland = stored
            embedding = self._host.run(lambda models: models.embed(pair, gland))
            with self._store.write() as session:
                if assessment := session.get(Assessment, assessment_id):
                    assessment.embedding, assessment.embedder_version = embedding, self._embedder_version

    def _gland(self, folder: Path, fingerprint: str, t2: Callable[[], Volume]) -> Volume:
        """A T2 is segmented once for all its attempts, and again by another model."""
        path = folder / f"{fingerprint}.{digest(self._host.version)}.gland"
        if path.exists():
            return volume_from_bytes(path.read_bytes())
        gland = self._host.run(lambda models: models.find_gland(t2()))
        write_durably(path, volume_to_bytes(gland))
        return gland

    def _stored(self, assessment_id: str) -> tuple[Path, Pair, Volume] | None:
        files = self._store.files
        with self._store.read() as session:
            assessment = session.get(Assessment, assessment_id)
            if assessment and (pair := files.pair(assessment)) and (maps := files.maps(assessment)):
                return files.folder(assessment.study.key), pair, maps.t2_gland
        return None
