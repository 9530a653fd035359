"""Keep a row of each exam's outcome on each scanner, by the day of the scan"""

import json
from datetime import UTC

import sqlalchemy as sa
from alembic import op

from prostate_qc.results import StudyDocument
from prostate_qc.store.outcomes import outcome_of

revision = "0007"
down_revision = "0006"

PAGE = 500


def upgrade() -> None:
    outcomes = op.create_table(
        "outcomes",
        sa.Column("scanner", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("had_rescan", sa.Boolean(), nullable=False),
        sa.Column("warp_um", sa.Integer()),
        sa.Column("repeats", sa.Integer(), nullable=False),
        sa.Column("repeats_helped", sa.Integer(), nullable=False),
        sa.Column("faults", sa.Text()),
        sa.Column("pi_qual", sa.Integer()),
        sa.PrimaryKeyConstraint("scanner", "day", "study_id", name=op.f("pk_outcomes")),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_outcomes_study_id"), ondelete="CASCADE"
        ),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_outcomes_study_id"), "outcomes", ["study_id"])
    fill(op.get_bind(), outcomes)


def fill(connection, outcomes):
    tables = sa.MetaData()
    tables.reflect(connection, only=["studies", "visits"])
    studies, visits = tables.tables["studies"], tables.tables["visits"]
    stays = sa.select(visits, studies.c.body, studies.c.state).join(studies)
    for first in range(0, (connection.scalar(sa.func.max(studies.c.id).select()) or 0) + 1, PAGE):
        rows = []
        for stay in connection.execute(stays.where(studies.c.id.between(first, first + PAGE - 1))).all():
            study = StudyDocument(**json.loads(stay.body), state=stay.state, revision=0)
            if values := outcome_of(
                study, stay.scanner, stay.scanned_at, stay.received_at.replace(tzinfo=UTC)
            ):
                rows.append(values | {"study_id": stay.study_id})
        if rows:
            connection.execute(outcomes.insert(), rows)
