"""Give each reader their own grade of a scan, and each validation a record"""

import json
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def belongs_to(table, column, parent):
    name = op.f(f"fk_{table}_{column}")
    return sa.ForeignKeyConstraint([column], [f"{parent}.id"], name=name, ondelete="CASCADE")


def required(kind, *names):
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    connection, old = op.get_bind(), sa.MetaData()
    old.reflect(connection, only=["labels", "assessments", "scanners", "audit", "scans"])
    grades, validations = stored_grades(connection, old.tables), stored_validations(connection, old.tables)

    op.drop_table("labels")
    op.bulk_insert(create_labels(), grades)
    op.bulk_insert(create_validations(), validations)
    create_other_tables()
    op.execute("ALTER TABLE scanners DROP COLUMN validated")
    op.add_column("scanners", sa.Column("limits", sa.Text()))
    op.add_column("scanners", sa.Column("revision", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("scanners", sa.Column("model_version", sa.Text()))
    op.add_column("scanners", sa.Column("baseline_from", sa.DateTime()))


def stored_grades(connection, tables):
    """Each label goes to its scan and its reader. Of one reader's two labels of a scan, the later stays."""
    labels, assessments = tables["labels"], tables["assessments"]
    rows = connection.execute(
        sa.select(labels, assessments.c.scan_id).join(assessments).order_by(labels.c.at)
    )
    grades = {}
    for row in rows:
        version = row.label[:2] if row.task == "pi_qual" else ""
        grades[row.scan_id, row.task, version, row.reader] = {**row._mapping, "version": version}
    return list(grades.values())


def stored_validations(connection, tables):
    """The audit trail says who ticked the box and when, and the last verdict which model was running."""
    scanners, audit, scans = tables["scanners"], tables["audit"], tables["scans"]
    assessments, validations = tables["assessments"], []
    changes = connection.execute(
        audit.select().where(audit.c.action == "changed_scanner").order_by(audit.c.id)
    ).all()
    for name in connection.scalars(sa.select(scanners.c.name).where(scanners.c.validated)).all():
        ticked = None
        for entry in changes:
            if entry.detail.startswith(f"{name}: {{"):
                value = json.loads(entry.detail.removeprefix(f"{name}: ")).get("validated")
                ticked = ticked if value is None else (ticked or entry) if value else None
        verdict = connection.scalar(
            sa.select(assessments.c.verdict)
            .join(scans, scans.c.id == assessments.c.scan_id)
            .where(scans.c.scanner == name, assessments.c.local_p95_mm.is_not(None))
            .order_by(assessments.c.published_at.desc())
            .limit(1)
        )
        validations.append(
            {
                "scanner": name,
                "by": ticked.actor if ticked else "unknown",
                "at": ticked.at if ticked else datetime.now(UTC).replace(tzinfo=None),
                "model_version": json.loads(verdict or "{}").get("model_version") or "",
                "software_versions": "{}",
                "protocols": "{}",
            }
        )
    return validations


def create_labels():
    table = op.create_table(
        "labels",
        *required(sa.Integer(), "scan_id"),
        *required(sa.Text(), "task", "version", "reader", "assessment_id", "label"),
        sa.Column("score", sa.Integer()),
        *required(sa.DateTime(), "at"),
        sa.PrimaryKeyConstraint("scan_id", "task", "version", "reader", name=op.f("pk_labels")),
        belongs_to("labels", "scan_id", "scans"),
        belongs_to("labels", "assessment_id", "assessments"),
    )
    for column in ("task", "assessment_id"):
        op.create_index(op.f(f"ix_labels_{column}"), "labels", [column])
    return table


def create_validations():
    table = op.create_table(
        "validations",
        *required(sa.Integer(), "id"),
        *required(sa.Text(), "scanner", "by", "model_version", "software_versions", "protocols"),
        *required(sa.DateTime(), "at"),
        *(sa.Column(name, sa.Text()) for name in ("report_id", "report", "limits", "why_ended")),
        *(sa.Column(name, sa.DateTime()) for name in ("scanner_clock", "ended_at")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_validations")),
    )
    op.create_index(op.f("ix_validations_scanner"), "validations", ["scanner"])
    return table


def create_other_tables():
    op.create_table(
        "adjudications",
        *required(sa.Integer(), "scan_id"),
        *required(sa.Text(), "task", "version", "label", "by"),
        *required(sa.DateTime(), "at"),
        sa.PrimaryKeyConstraint("scan_id", "task", "version", name=op.f("pk_adjudications")),
        belongs_to("adjudications", "scan_id", "scans"),
    )
    op.create_table(
        "known_warps",
        *required(sa.Text(), "assessment_id", "model_version"),
        *required(sa.Double(), "size_mm"),
        *(sa.Column(name, sa.Double()) for name in ("added_mm", "recovered_mm", "error_mm")),
        sa.PrimaryKeyConstraint("assessment_id", "model_version", "size_mm", name=op.f("pk_known_warps")),
        belongs_to("known_warps", "assessment_id", "assessments"),
    )
