"""The inference worker's jobs. Each public method is a `Job`, runs in the sandbox, and may run twice."""

from functools import partial

import numpy as np
from sqlalchemy import select, update

from prostate_qc.assess.criteria import Criteria
from prostate_qc.assess.dwi import assess_dwi
from prostate_qc.assess.policy import is_fit, without_gland
from prostate_qc.assess.t2 import assess_t2
from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, embedder_version
from prostate_qc.measure.model_host import ModelHost
from prostate_qc.measure.models import Models
from prostate_qc.pipeline.jobs.inputs import Inputs
from prostate_qc.pipeline.jobs.known_warps import recover_known_warp
from prostate_qc.pipeline.jobs.outcomes import conclude, unfinished_dwi, unfinished_t2
from prostate_qc.pipeline.jobs.planning import paired
from prostate_qc.pipeline.jobs.requests import request_embedding
from prostate_qc.plan.scans import T2, PlannedScan
from prostate_qc.site.commissioning import watch
from prostate_qc.site.criteria import criteria_for
from prostate_qc.store.bell import STUDIES
from prostate_qc.store.database import Store
from prostate_qc.store.folder.cache import Cache
from prostate_qc.store.folder.disk import LostFile
from prostate_qc.store.tables import Assessment, T2Assessment


class Inference:
    def __init__(self, store: Store) -> None:
        settings = store.settings
        bundle = settings.bundle or DEFAULT_BUNDLE
        self._store = store
        self._host = ModelHost(bundle, settings.device)
        self._host.run(lambda models: models.warm_up())
        self._embedder_version = embedder_version(bundle)
        with store.write() as session:
            criteria_for(store, session, "")  # a faulty bundle stops the start
            watch.at_start(session)
            support = select(Assessment).filter_by(support=True, has_pixels=True)
            for assessment in session.scalars(
                support.where(Assessment.embedder_version != self._embedder_version)
            ):
                request_embedding(session, assessment)

    def check_t2(self, assessment_id: str) -> None:
        if (work := unfinished_t2(self._store, assessment_id)) is None:
            return
        t2 = work.t2
        sent, prepared = work.inputs.t2(t2)
        limits = self._criteria(t2).limits
        verdict, gland = self._host.run(
            lambda models: assess_t2(models, sent, prepared, t2.facts.scan_protocol, t2.faults, limits)
        )
        if gland:
            work.inputs.cache.write_gland(t2.stack.fingerprint, self._host.version, gland)
        conclude(self._store, assessment_id, verdict)

    def measure(self, assessment_id: str) -> None:
        if (work := unfinished_dwi(self._store, assessment_id)) is None:
            return
        attempt = work.attempt
        pair = work.inputs.pair(assessment_id, attempt, work.t2)
        try:
            gland = self._gland(work.inputs, work.t2)
        except UnusableImage:
            conclude(self._store, assessment_id, without_gland(work.t2_verdict))
            return
        given = (pair, gland, attempt.facts.scan_protocol, attempt.faults, self._criteria(attempt))
        verdict, measurements, maps = self._host.run(
            lambda models: assess_dwi(models, *given, is_t2_fit=is_fit(work.t2_verdict))
        )
        work.inputs.cache.write_maps(assessment_id, maps)
        conclude(self._store, assessment_id, verdict, measurements, self._embedder_version)

    def rebuild(self, assessment_id: str) -> None:
        """Make again the cached files of a finished assessment. Maps come only from the model that judged."""
        with self._store.read() as session:
            row = session.get(Assessment, assessment_id) or session.get(T2Assessment, assessment_id)
        if row is None or row.verdict is None or (current := paired(self._store, row.study_id)) is None:
            return
        inputs, plan = Inputs(self._store, current), current.plan
        for t2 in (each for each in plan.t2s if each.stack.fingerprint == row.t2_fingerprint):
            inputs.t2(t2)
            gland = self._gland(inputs, t2)
            for attempt in plan.attempts:
                if isinstance(row, Assessment) and row.dwi_series_uid in attempt.series_uids:
                    pair = inputs.pair(row.id, attempt, t2)
                    if row.verdict.model_version == self._host.version:
                        _, maps = self._host.run(partial(Models.measure, pair=pair, gland=gland))
                        inputs.cache.write_maps(row.id, maps)
            with self._store.write() as session:
                session.execute(update(Assessment).filter_by(id=row.id).values(has_pixels=True))
                self._store.bell.ring(session, STUDIES)

    def grad_cam(self, assessment_id: str, prototype_set: str, prototypes: list[list[float]]) -> None:
        if stored := self._stored(assessment_id):
            cache, pair, gland = stored
            heat = self._host.run(lambda models: models.grad_cam(pair, gland, np.array(prototypes)))
            cache.write_grad_cam(assessment_id, prototype_set, heat)
            with self._store.write() as session:
                self._store.bell.ring(session, STUDIES)

    def known_warps(self, assessment_id: str) -> None:
        recover_known_warp(self._store, self._host.run, assessment_id)

    def embed(self, assessment_id: str) -> None:
        if stored := self._stored(assessment_id):
            _, pair, gland = stored
            embedding = self._host.run(lambda models: models.embed(pair, gland))
            with self._store.write() as session:
                if assessment := session.get(Assessment, assessment_id):
                    assessment.embedding, assessment.embedder_version = embedding, self._embedder_version

    def _criteria(self, scan: PlannedScan) -> Criteria:
        with self._store.read() as session:
            return criteria_for(self._store, session, scan.facts.scanner)

    def _gland(self, inputs: Inputs, t2: T2) -> Volume:
        """Read the outline that the T2's check left, or draw it again if it is lost or of another model."""
        try:
            return inputs.cache.gland(t2.stack.fingerprint, self._host.version)
        except LostFile:
            gland = self._host.run(lambda models: models.find_gland(inputs.prepared_t2(t2)))
            inputs.cache.write_gland(t2.stack.fingerprint, self._host.version, gland)
            return gland

    def _stored(self, assessment_id: str) -> tuple[Cache, Pair, Volume] | None:
        files = self._store.files
        with self._store.read() as session:
            assessment = session.get(Assessment, assessment_id)
            if assessment and (pair := files.pair(assessment)) and (maps := files.maps(assessment)):
                return Cache(files.folder(assessment.study.key)), pair, maps.t2_gland
        return None
