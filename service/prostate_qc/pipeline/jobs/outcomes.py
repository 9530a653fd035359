"""The two ends of a job on one assessment: finding its inputs, and storing its result."""

from dataclasses import dataclass
from pathlib import Path

from prostate_qc.pipeline.jobs.progress import advance, planned
from prostate_qc.plan.attempts import T2, Attempt
from prostate_qc.results import AttemptState, Finding, Measurements
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Assessment, lock_unfinished


@dataclass(frozen=True)
class Work:
    attempt: Attempt
    t2: T2
    folder: Path
    scanner: str


def unfinished(store: Store, assessment_id: str) -> Work | None:
    """None if there is nothing left to do: the result is there, or its inputs are no longer current."""
    with store.read() as session:
        if (assessment := session.get(Assessment, assessment_id)) is None:
            return None
        study = assessment.study
    current = planned(store, study.id) if assessment.state is AttemptState.PROCESSING else None
    if current and (attempt := current.attempt(assessment_id)) and attempt.t2:
        return Work(attempt, attempt.t2, store.files.folder(study.key), study.scanner)
    advance(store, study.id)
    return None


def conclude(
    store: Store,
    assessment_id: str,
    finding: Finding,
    measurements: Measurements | None = None,
    embedder_version: str | None = None,
) -> None:
    """Store the result, which `advance` publishes if its inputs are still current."""
    with store.write() as session:
        if (assessment := lock_unfinished(session, assessment_id)) is None:
            return
        assessment.state, assessment.finding = AttemptState.ASSESSED, finding
        assessment.measurements = measurements
        if measurements and measurements.embedding:
            assessment.embedding, assessment.embedder_version = measurements.embedding, embedder_version
        assessment.study.due_at = now()  # in case this process dies before the next line
    advance(store, assessment.study_id)
