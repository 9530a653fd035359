"""Known warps, added to a scanner's own exams and measured again: a test that needs no reader."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field
from sqlalchemy import ForeignKey, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.results import Purpose, Value
from prostate_qc.site.commissioning.judged import Judged, Scope
from prostate_qc.store.columns import Base
from prostate_qc.store.jobs import Job, Urgency, enqueue

SIZES_MM = (2.0, 4.0, 8.0)  # one in each band of the default limits: acceptable, moderate and severe
EXAMS = 20


class KnownWarp(Base):
    """One trial. Its three figures are null if it could not be made."""

    __tablename__ = "known_warps"

    assessment_id: Mapped[str] = mapped_column(
        ForeignKey("assessments.id", ondelete="CASCADE"), primary_key=True
    )
    model_version: Mapped[str] = mapped_column(primary_key=True)
    size_mm: Mapped[float] = mapped_column(primary_key=True)
    added_mm: Mapped[float | None]
    recovered_mm: Mapped[float | None]
    error_mm: Mapped[float | None]


class RecoveredSize(Value):
    exams: int
    added_mm: float = Field(description="The mean 95th percentile of the local warp that was added")
    recovered_mm: float = Field(description="The same of what was then measured")
    least_mm: float
    most_mm: float
    error_mm: float = Field(description="The mean error in the most displaced fifth of the gland")


class Recovered(Value):
    sizes: list[RecoveredSize]
    failed: int = Field(description="Trials that could not be made")
    waiting: list[str] = Field(description="The assessments whose trials are queued behind all other work")


def recovered(session: Session, scope: Scope, scans: Sequence[Judged]) -> Recovered:
    """Sum up the trials on some DWIs, given the latest first, and choose more until there are enough."""
    ids = [scan.assessment.id for scan in scans]
    made = select(KnownWarp).where(KnownWarp.assessment_id.in_(ids))
    trials = session.scalars(made.filter_by(model_version=scope.model_version)).all()
    done = {trial.assessment_id for trial in trials if trial.size_mm == SIZES_MM[-1]}
    served = {scan.assessment.study_id for scan in scans if scan.assessment.id in done}
    usable = {
        row.study_id: row.id
        for row in (scan.assessment for scan in scans if scan.verdict.displacement.local_p95_mm is not None)
        if row.has_pixels and row.purpose is not Purpose.HIGH_B and row.study_id not in served
    }
    sizes = []
    for size_mm in SIZES_MM:
        figures = np.array(
            [
                (trial.added_mm, trial.recovered_mm, trial.error_mm)
                for trial in trials
                if trial.size_mm == size_mm and trial.added_mm is not None
            ]
        )
        if len(figures):
            added, found, error = figures.T
            means = {"added_mm": added.mean(), "recovered_mm": found.mean(), "error_mm": error.mean()}
            sizes.append(RecoveredSize(exams=len(found), least_mm=found.min(), most_mm=found.max(), **means))
    return Recovered(
        sizes=sizes,
        failed=sum(trial.added_mm is None for trial in trials),
        waiting=list(usable.values())[: max(EXAMS - len(done), 0)],
    )


def request(session: Session, assessment_id: str, step: int = 0) -> None:
    """Queue the next trial on a DWI. `step` counts its trials so far, so that none is queued twice."""
    name = f"{assessment_id}.{step}.known-warp"
    enqueue(session, Job.KNOWN_WARPS, assessment_id, priority=Urgency.IDLE.priority(), once=name)
