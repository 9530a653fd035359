"""Release 0.1.0 counted trends from the assessments, by the day on which the last image came."""

from datetime import date
from pathlib import Path
from shutil import unpack_archive

from sqlalchemy import select

from prostate_qc.site.trends import Period, Scope, trends, verdict_rows
from prostate_qc.store.blinding import Sight
from prostate_qc.store.tables import Study
from tests.harness.web import migrated_store


def test_stored_verdicts_are_in_the_trends_and_the_export(tmp_path):
    unpack_archive(Path(__file__).with_name("site-0.1.0.tar.xz"), tmp_path, filter="data")
    scope = Scope(date.min, date.max, Sight(frozenset()))
    with migrated_store(tmp_path / "data").read() as session:
        judged = [row.document() for row in session.scalars(select(Study)) if row.recommendation]
        days = [day for scanner in trends(session, scope, Period.DAY) for day in scanner.periods]
        rows = list(verdict_rows(session, scope))
    assert sum(day.exams for day in days) == len(judged) > 1
    assert {day.start for day in days} == {study.acquired_at.date() for study in judged}
    assert {row["assessment_id"]: row["local_p95_mm"] for row in rows} == {
        scan.id: scan.displacement.local_p95_mm for study in judged for scan in study.assessments
    }
