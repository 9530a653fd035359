"""Give scans an identity, and T2s their own assessments"""

import json
from datetime import datetime

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

WORD = sa.String(32)
PAGE = 500


def belongs_to(table, column, parent):
    name = op.f(f"fk_{table}_{column}")
    return sa.ForeignKeyConstraint([column], [f"{parent}.id"], name=name, ondelete="CASCADE")


def index(table, *columns):
    op.create_index(op.f(f"ix_{table}_{'_'.join(columns)}"), table, list(columns))


def upgrade() -> None:
    # Columns are only added or renamed: SQLite would rebuild a table for more, and delete its children.
    op.add_column("studies", sa.Column("scanners", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("studies", sa.Column("pulled", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column(
        "studies", sa.Column("reports_wanted", sa.Boolean(), nullable=False, server_default=sa.true())
    )
    op.add_column("studies", sa.Column("cut_short", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("studies", sa.Column("confirmed_names", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("studies", sa.Column("moved", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("studies", sa.Column("plan_asked_at", sa.DateTime()))
    op.add_column("studies", sa.Column("pi_qual", sa.Integer()))
    op.add_column("instances", sa.Column("checksum", sa.Text()))
    op.add_column("instances", sa.Column("image", sa.Text()))
    op.add_column("instances", sa.Column("moved", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("assessments", sa.Column("scan_id", sa.Integer()))
    op.execute("ALTER TABLE assessments RENAME COLUMN finding TO verdict")
    create_tables()
    fill(op.get_bind())


def create_tables():
    op.create_table(
        "visits",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("scanner", sa.Text(), nullable=False),
        sa.Column("scanned_at", sa.DateTime()),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("has_scans", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("study_id", "scanner", name=op.f("pk_visits")),
        belongs_to("visits", "study_id", "studies"),
    )
    op.create_table(
        "scans",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("role", WORD, nullable=False),
        sa.Column("purpose", WORD),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("series_number", sa.BigInteger()),
        sa.Column("scanner", sa.Text(), nullable=False),
        sa.Column("scanned_at", sa.DateTime()),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.Column("software_version", sa.Text(), nullable=False),
        sa.Column("coil", sa.Text(), nullable=False),
        sa.Column("protocol", sa.Text(), nullable=False),
        sa.Column("essentials_met", sa.Text()),
        sa.Column("recommendation", WORD),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_scans")),
        belongs_to("scans", "study_id", "studies"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "figures",
        sa.Column("scan_id", sa.Integer(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("status", WORD, nullable=False),
        sa.Column("value", sa.Double()),
        sa.PrimaryKeyConstraint("scan_id", "code", name=op.f("pk_figures")),
        belongs_to("figures", "scan_id", "scans"),
    )
    op.create_table(
        "t2_assessments",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("scan_id", sa.Integer()),
        sa.Column("t2_fingerprint", sa.Text(), nullable=False),
        sa.Column("state", WORD, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("published_at", sa.DateTime()),
        sa.Column("superseded_at", sa.DateTime()),
        sa.Column("verdict", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_t2_assessments")),
        belongs_to("t2_assessments", "study_id", "studies"),
    )
    for table, indexes in {
        "visits": ["scanner scanned_at", "scanner received_at"],
        "scans": [
            "study_id",
            "scanned_at",
            "scanner scanned_at",
            "scanner role received_at",
            "scanner role live received_at",
        ],
        "figures": ["code value", "code status"],
        "t2_assessments": ["study_id", "scan_id", "state", "published_at"],
        "assessments": ["scan_id", "state", "awaits_pacs"],
    }.items():
        for columns in indexes:
            index(table, *columns.split())


def fill(connection):
    """Give every stored study its visit and its scans. No verdict is touched."""
    tables = sa.MetaData()
    tables.reflect(connection, only=["studies", "instances", "assessments", "visits", "scans", "figures"])
    studies, instances = tables.tables["studies"], tables.tables["instances"]
    for scanner in connection.scalars(sa.select(studies.c.scanner).distinct()).all():
        own = instances.c.study_id.in_(sa.select(studies.c.id).where(studies.c.scanner == scanner))
        named = sa.literal(f'{{"scanner":{json.dumps(scanner)},') + sa.func.substr(instances.c.header, 2)
        connection.execute(instances.update().where(own).values(header=named))
    last = 0
    while page := connection.execute(
        studies.select().where(studies.c.id > last).order_by(studies.c.id).limit(PAGE)
    ).all():
        for study in page:
            fill_study(connection, tables.tables, study)
        last = page[-1].id


def fill_study(connection, tables, study):
    studies, assessments, body = tables["studies"], tables["assessments"], json.loads(study.body)
    rows = connection.execute(
        assessments.select().where(assessments.c.study_id == study.id).order_by(assessments.c.created_at)
    ).all()
    current = {each["dwi_series_uid"]: each for each in body["assessments"]}
    past = {row.dwi_series_uid: json.loads(row.document or "{}") for row in rows}
    for uid, document in (past | current).items():
        scan_id = add_scan(
            connection, tables, study, uid, document, retired=bool(current) and uid not in current
        )
        own = assessments.update().where(
            assessments.c.study_id == study.id, assessments.c.dwi_series_uid == uid
        )
        connection.execute(own.values(scan_id=scan_id))

    has_scans = any(series["role"] != "other" for series in body["series"])
    visit = {"scanned_at": study.acquired_at, "received_at": study.last_received_at, "has_scans": has_scans}
    connection.execute(tables["visits"].insert().values(study_id=study.id, scanner=study.scanner, **visit))

    for assessment in body["assessments"]:
        assessment |= {"scanner": study.scanner, "judged": "distortion", "checks": []}
    deciding = next(
        (each for each in body["assessments"] if each["id"] == body["deciding_assessment_id"]), None
    )
    is_short = deciding is not None and deciding["recommendation"] != "accept"
    body |= {"scanners": [study.scanner], "conflicts": [], "pi_qual": None, "t2_checks": []}
    body["advice"] = deciding["advice"] if is_short else []
    body["at_fault"] = [
        {"series_uid": each["dwi_series_uid"], "series_number": each["dwi_series_number"], "role": "dwi"}
        for each in ([deciding] if is_short else [])
    ]
    changes = {"scanners": json.dumps([study.scanner]), "body": json.dumps(body, ensure_ascii=False)}
    connection.execute(studies.update().where(studies.c.id == study.id).values(changes))


def add_scan(connection, tables, study, uid, document, *, retired):
    scans, scanned_at = tables["scans"], document.get("acquired_at")
    new = scans.insert().values(
        study_id=study.id,
        role="dwi",
        purpose=document.get("purpose", "adc"),
        series_uid=uid,
        series_number=document.get("dwi_series_number"),
        scanner=study.scanner,
        scanned_at=scanned_at and datetime.fromisoformat(scanned_at),
        received_at=study.last_received_at,
        live=True,
        retired=retired,
        software_version="",
        coil="",
        protocol=json.dumps(
            {name: document.get(name) for name in ("readout", "field_strength_t", "phase_direction")}
        ),
        recommendation=document.get("recommendation"),
    )
    scan_id = connection.scalar(new.returning(scans.c.id))
    if (warp_mm := document.get("displacement", {}).get("local_p95_mm")) is not None:
        codes = {reason["code"] for reason in document["reasons"]}
        status = (
            "fail"
            if "severe_distortion" in codes
            else "marginal"
            if "moderate_distortion" in codes
            else "pass"
        )
        figure = {"scan_id": scan_id, "code": "warp", "status": status, "value": warp_mm}
        connection.execute(tables["figures"].insert().values(figure))
    return scan_id
