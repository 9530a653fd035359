"""The inference worker's jobs. Each public method is a `Job`, runs in the sandbox, and may run twice."""

from pathlib import Path

import numpy as np
from sqlalchemy import select

from prostate_qc.assess.criteria import Criteria
from prostate_qc.assess.dwi import assess_dwi
from prostate_qc.assess.policy import is_fit, without_gland
from prostate_qc.assess.t2 import assess_t2
from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE
from prostate_qc.measure.protonet_version import embedder_version
from prostate_qc.pipeline.jobs.model_host import ModelHost
from prostate_qc.pipeline.jobs.outcomes import conclude, unfinished_dwi, unfinished_t2
from prostate_qc.pipeline.jobs.requests import request_embedding
from prostate_qc.plan.scans import PlannedScan
from prostate_qc.site import prototype_sets
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.database import Store
from prostate_qc.store.files import (
    gland_name,
    grad_cam_name,
    read_pair,
    read_sent_t2,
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

    def check_t2(self, assessment_id: str) -> None:
        if (work := unfinished_t2(self._store, assessment_id)) is None:
            return
        t2, fingerprint = work.t2, work.t2.stack.fingerprint
        prepared = read_t2(work.folder, fingerprint)
        sent = read_sent_t2(work.folder, fingerprint) or prepared
        limits = self._criteria(t2).limits
        verdict, gland = self._host.run(
            lambda models: assess_t2(models, sent, prepared, t2.facts.scan_protocol, t2.faults, limits)
        )
        if gland:
            write_durably(work.folder / gland_name(fingerprint, self._host.version), volume_to_bytes(gland))
        conclude(self._store, assessment_id, verdict)

    def measure(self, assessment_id: str) -> None:
        if (work := unfinished_dwi(self._store, assessment_id)) is None:
            return
        attempt, fingerprint = work.attempt, work.t2.stack.fingerprint
        pair = read_pair(work.folder, assessment_id, fingerprint)
        try:
            gland = self._gland(work.folder / gland_name(fingerprint, self._host.version), pair.t2)
        except UnusableImage:
            conclude(self._store, assessment_id, without_gland(work.t2_verdict))
            return
        given = (pair, gland, attempt.facts.scan_protocol, attempt.faults, self._criteria(attempt))
        verdict, measurements, maps = self._host.run(
            lambda models: assess_dwi(models, *given, is_t2_fit=is_fit(work.t2_verdict))
        )
        write_durably(work.folder / f"{assessment_id}.maps", maps.to_bytes())
        conclude(self._store, assessment_id, verdict, measurements, self._embedder_version)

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

    def _criteria(self, scan: PlannedScan) -> Criteria:
        with self._store.read() as session:
            return prototype_sets.criteria_for(self._store, session, scan.facts.scanner)

    def _gland(self, path: Path, t2: Volume) -> Volume:
        """Read the outline that the T2's check left, or draw it again if the model has changed since."""
        if path.exists():
            return volume_from_bytes(path.read_bytes())
        gland = self._host.run(lambda models: models.find_gland(t2))
        write_durably(path, volume_to_bytes(gland))
        return gland

    def _stored(self, assessment_id: str) -> tuple[Path, Pair, Volume] | None:
        files = self._store.files
        with self._store.read() as session:
            assessment = session.get(Assessment, assessment_id)
            if assessment and (pair := files.pair(assessment)) and (maps := files.maps(assessment)):
                return files.folder(assessment.study.key), pair, maps.t2_gland
        return None
