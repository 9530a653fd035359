"""Which scans a reader should grade next."""

import numpy as np
from sqlalchemy import ColumnElement, Select, Text, cast, exists, select
from sqlalchemy.orm import Session, contains_eager, undefer

from prostate_qc.assess.prototypes import varied
from prostate_qc.results import AttemptState
from prostate_qc.site.grading.labels import Label, is_for
from prostate_qc.site.installed import Installed
from prostate_qc.site.tasks import Task
from prostate_qc.store.blinding import Sight
from prostate_qc.store.tables import Assessment, Scan, Study, Visit

LATEST_EXAMS = 2000
SUGGESTED_FROM_LATEST = 200
TYPICAL_GLAND_ML = 50


def reading_list(
    session: Session, tasks: list[Task], reader: str, scanner: str | None, count: int
) -> list[Assessment]:
    """List scans that the reader has not graded: those that others have, then the newest.

    Nothing that was measured bears on it, so the grades are a fair sample and the order betrays no verdict.
    `tasks` are versions of one task.
    """
    ungraded = _with_images(scanner).where(~_is_graded(tasks, reader))
    by_others = ungraded.where(Assessment.id.in_(select(Label.assessment_id).where(is_for(tasks))))
    found = [
        *session.scalars(by_others.limit(count)),
        *session.scalars(ungraded.where(_is_recent(scanner)).limit(count)),
    ]
    return list({each.scan_id: each for each in found}.values())[:count]


def suggestions(
    session: Session,
    models: Installed,
    sight: Sight,
    tasks: list[Task],
    reader: str,
    scanner: str | None,
    count: int,
) -> list[Assessment]:
    """List recent scans for a prototype set: as unlike each other and the reader's earlier ones as can be.

    That order follows the verdicts, so where any are hidden this is the `reading_list`.
    """
    if scanner in sight.hidden or (sight.hidden and not scanner):
        return reading_list(session, tasks, reader, scanner, count)
    usable = (
        _with_images(scanner)
        .where(_is_recent(scanner), Assessment.embedder_version == models.embedder_version, sight.seen)
        .options(undefer(Assessment.embedding))
        .limit(SUGGESTED_FROM_LATEST)
    )
    candidates = session.scalars(usable.where(~_is_graded(tasks, reader))).all()
    own = select(Label.scan_id).where(is_for(tasks), Label.reader == reader)
    scans = [*candidates, *session.scalars(usable.where(Scan.id.in_(own)))]
    scanners = sorted({each.scan.scanner for each in scans})
    traits = np.array([_traits(each, scanners) for each in scans])
    return [candidates[at] for at in varied(traits[: len(candidates)], traits[len(candidates) :], count)]


def _with_images(scanner: str | None) -> Select[Assessment]:
    query = select(Assessment).join(Assessment.scan).join(Assessment.study)
    query = query.options(contains_eager(Assessment.scan), contains_eager(Assessment.study).defer(Study.body))
    query = query.where(Assessment.has_pixels, Assessment.published_at.is_not(None), ~Scan.retired)
    # The casts hide two indexes, which SQLite would walk from end to end instead of the narrow ones.
    query = query.where(cast(Assessment.state, Text) == AttemptState.ASSESSED.value)
    query = query.where(cast(Scan.scanner, Text) == scanner) if scanner else query
    return query.order_by(Scan.received_at.desc())


def _is_recent(scanner: str | None) -> ColumnElement[bool]:
    """Make the condition for the current assessments of the latest exams."""
    latest = select(Study.id).order_by(Study.last_received_at.desc())
    if scanner:
        latest = select(Visit.study_id).filter_by(scanner=scanner).order_by(Visit.received_at.desc())
    return Assessment.study_id.in_(latest.limit(LATEST_EXAMS).correlate(None)) & Assessment.superseded_at.is_(
        None
    )


def _is_graded(tasks: list[Task], reader: str) -> ColumnElement[bool]:
    return exists().where(Label.scan_id == Scan.id, is_for(tasks), Label.reader == reader)


def _traits(assessment: Assessment, scanners: list[str]) -> list[float]:
    """List the embedding, then warp, gland size and scanner, each scaled to a usual range of under 1."""
    volume_ml = (assessment.verdict and assessment.verdict.gland_volume_ml) or TYPICAL_GLAND_ML
    own = [min(assessment.local_p95_mm or 0, 10) / 10, np.log(volume_ml) / 5]
    where = [0.4 * (name == assessment.scan.scanner) for name in scanners]
    return [*(assessment.embedding or []), *own, *where]
