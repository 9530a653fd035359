"""Pulls and split scanners"""

import json
from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

RECENT_STUDIES = 50


def upgrade() -> None:
    op.create_table(
        "pulls",
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("archive_ae", sa.Text(), nullable=False),
        sa.Column("reports_wanted", sa.Boolean(), nullable=False),
        sa.Column("asked_at", sa.DateTime(), nullable=False),
        sa.Column("moved", sa.Text(), nullable=False),
        sa.Column("done", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("study_uid", name=op.f("pk_pulls")),
    )
    texts = ("sender", "serial_number", "station_name", "model_name", "scanner")
    machines = op.create_table(
        "machines",
        sa.Column("id", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_machines")),
    )
    _keep_names(machines)


def _keep_names(machines: sa.Table) -> None:
    """Leave each scanner's name with the machine that made most of its recent exams."""
    connection = op.get_bind()
    first_headers = sa.text(
        "SELECT (SELECT header FROM instances WHERE study_id = studies.id ORDER BY id LIMIT 1) "
        "FROM studies WHERE scanner = :scanner ORDER BY last_received_at DESC LIMIT :count"
    )
    for scanner in connection.scalars(sa.text("SELECT DISTINCT scanner FROM studies")).all():
        found = connection.scalars(first_headers, {"scanner": scanner, "count": RECENT_STUDIES})
        headers = map(json.loads, filter(None, found))
        counts = Counter((each.get("serial_number", ""), each.get("station_name", "")) for each in headers)
        for (serial_number, station_name), _ in counts.most_common(1):
            stated = {"serial_number": serial_number, "station_name": station_name, "model_name": ""}
            connection.execute(machines.insert().values(sender=scanner, scanner=scanner, **stated))
