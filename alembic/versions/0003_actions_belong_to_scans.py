"""Move actions from assessments to their scans, and make studies searchable"""

import sqlalchemy as sa
from alembic import op

from prostate_qc.store.search import folded

revision = "0003"
down_revision = "0002"

WORD = sa.String(32)


def belongs_to(table, column, parent):
    name = op.f(f"fk_{table}_{column}")
    return sa.ForeignKeyConstraint([column], [f"{parent}.id"], name=name, ondelete="CASCADE")


def upgrade() -> None:
    move_actions(op.get_bind())
    op.create_table(
        "repeated_scans",
        sa.Column("scan_id", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("scan_id", name=op.f("pk_repeated_scans")),
        belongs_to("repeated_scans", "scan_id", "scans"),
    )
    fill_search(op.get_bind())


def move_actions(connection):
    """Of two actions on one scan the later holds, as a second click always did. The audit trail has both."""
    stored = sa.text(
        "SELECT scan_id, actions.study_id, actions.recommendation, action, reason, actor, at"
        " FROM actions JOIN assessments ON assessments.id = assessment_id ORDER BY at"
    ).columns(at=sa.DateTime())
    latest = {row["scan_id"]: {**row, "automatic": False} for row in connection.execute(stored).mappings()}
    op.drop_table("actions")
    actions = op.create_table(
        "actions",
        sa.Column("scan_id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("recommendation", WORD, nullable=False),
        sa.Column("action", WORD, nullable=False),
        sa.Column("reason", WORD),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("automatic", sa.Boolean(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("scan_id", name=op.f("pk_actions")),
        belongs_to("actions", "scan_id", "scans"),
        belongs_to("actions", "study_id", "studies"),
    )
    op.create_index(op.f("ix_actions_study_id"), "actions", ["study_id"])
    op.bulk_insert(actions, list(latest.values()))


def fill_search(connection):
    texts = op.create_table(
        "search_texts",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("study_id", name=op.f("pk_search_texts")),
        belongs_to("search_texts", "study_id", "studies"),
    )
    studies = connection.execute(
        sa.text("SELECT id, patient_name, patient_id, accession_number FROM studies")
    )
    op.bulk_insert(texts, [{"study_id": id_, "text": folded(" ".join(who))} for id_, *who in studies])
