"""The two ends of a job on one assessment: finding its inputs, and storing its result."""

from dataclasses import dataclass

from prostate_qc.measure.measurements import Measurements
from prostate_qc.pipeline.jobs.inputs import Inputs
from prostate_qc.pipeline.jobs.planning import Planned, paired
from prostate_qc.pipeline.jobs.progress import advance
from prostate_qc.plan.scans import T2, Attempt
from prostate_qc.results import AttemptState, DwiVerdict, Verdict
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.tables import AnyAssessment, Assessment, T2Assessment, lock_unfinished


@dataclass(frozen=True)
class T2Work:
    t2: T2
    inputs: Inputs


@dataclass(frozen=True)
class DwiWork(T2Work):
    attempt: Attempt
    t2_verdict: Verdict


def unfinished_t2(store: Store, assessment_id: str) -> T2Work | None:
    """Find a T2's inputs. None if nothing is left to do: the result is there, or they are outdated."""
    current = _plan_for(store, T2Assessment, assessment_id)
    if current and (t2 := current.t2(assessment_id)):
        return T2Work(t2, Inputs(store, current))
    return None


def unfinished_dwi(store: Store, assessment_id: str) -> DwiWork | None:
    """Find a DWI's inputs. None if nothing is left to do: the result is there, or they are outdated."""
    current = _plan_for(store, Assessment, assessment_id)
    if current and (attempt := current.attempt(assessment_id)) and attempt.t2:
        with store.read() as session:
            of_t2 = session.get(T2Assessment, current.assessment_id(attempt.t2))
        if of_t2 and of_t2.verdict:
            return DwiWork(attempt.t2, Inputs(store, current), attempt, of_t2.verdict)
    return None


def conclude(
    store: Store,
    assessment_id: str,
    verdict: Verdict,
    measurements: Measurements | None = None,
    embedder_version: str | None = None,
) -> None:
    """Store the result, which `advance` publishes if its inputs are still current."""
    kind = Assessment if isinstance(verdict, DwiVerdict) else T2Assessment
    with store.write() as session:
        if (row := lock_unfinished(session, kind, assessment_id)) is None:
            return
        row.state, row.verdict = AttemptState.ASSESSED, verdict
        if isinstance(row, Assessment) and measurements:
            row.measurements, row.has_pixels = measurements, True
            if measurements.embedding:
                row.embedding, row.embedder_version = measurements.embedding, embedder_version
        row.study.due_at = now()  # in case this process dies before the next line
    advance(store, row.study_id)


def _plan_for(store: Store, kind: type[AnyAssessment], assessment_id: str) -> Planned | None:
    """Give the plan that an unfinished assessment belongs to. If there is none, move its study on."""
    with store.read() as session:
        if (row := session.get(kind, assessment_id)) is None:
            return None
    current = paired(store, row.study_id) if row.state is AttemptState.PROCESSING else None
    if current and (current.t2(assessment_id) or current.attempt(assessment_id)):
        return current
    advance(store, row.study_id)
    return None
