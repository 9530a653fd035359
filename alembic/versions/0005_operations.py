"""Admit senders while the service runs, and keep retention safe from clocks and settings"""

from datetime import timedelta

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

# A week short of the default retention, which leaves time to put right a start without the site's settings.
MOST_CREDITED = timedelta(days=23)


def upgrade() -> None:
    create_senders()
    create_retention()
    op.create_index(op.f("ix_audit_at"), "audit", ["at"])
    op.create_index(op.f("ix_audit_action"), "audit", ["action"])


def sender_table(name, *columns):
    op.create_table(
        name,
        sa.Column("calling_ae", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        *(sa.Column(column, kind, nullable=False) for column, kind in columns),
        sa.PrimaryKeyConstraint("calling_ae", "host", name=op.f(f"pk_{name}")),
    )


def create_senders():
    sender_table("admitted_senders", ("admitted_by", sa.Text()), ("admitted_at", sa.DateTime()))
    sender_table(
        "refused_senders",
        ("code", sa.Text()),
        ("reason", sa.Text()),
        ("count", sa.Integer()),
        ("last_refused_at", sa.DateTime()),
    )
    op.execute(
        """INSERT INTO refused_senders (calling_ae, host, code, reason, count, last_refused_at)
        SELECT calling_ae, host, CASE WHEN reason LIKE 'This AE title%' THEN 'not_listed' ELSE 'other' END,
            reason, count, last_refused_at
        FROM refusals"""
    )
    op.drop_table("refusals")


def create_retention():
    op.create_table(
        "retention",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("retention_days", sa.Double(), nullable=False),
        sa.Column("ignored_retention_days", sa.Double(), nullable=False),
        sa.Column("running_s", sa.Double(), nullable=False),
        sa.Column("counted_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_retention")),
    )
    ages = op.create_table(
        "pixel_ages",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("received", sa.Integer(), nullable=False),
        sa.Column("since_s", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("study_id", name=op.f("pk_pixel_ages")),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_pixel_ages_study_id"), ondelete="CASCADE"
        ),
    )
    # Stored pixels are as old as they were when the latest image came. Today's clock has no say.
    query = sa.text("SELECT id, received, last_received_at AS at FROM studies WHERE has_pixels")
    if studies := op.get_bind().execute(query.columns(at=sa.DateTime())).all():
        latest = max(study.at for study in studies)
        rows = [
            {
                "study_id": key,
                "received": received,
                "since_s": -min(latest - at, MOST_CREDITED).total_seconds(),
            }
            for key, received, at in studies
        ]
        op.bulk_insert(ages, rows)
