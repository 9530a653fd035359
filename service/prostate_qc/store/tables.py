"""The pipeline's tables: studies, their objects, their scans, and the assessments of those."""

from datetime import datetime
from typing import TypeVar

from pydantic_core import to_json
from sqlalchemy import (
    BigInteger,
    Connection,
    ForeignKey,
    Index,
    UniqueConstraint,
    false,
    select,
    true,
    update,
)
from sqlalchemy.orm import Mapped, Session, declared_attr, mapped_column, relationship

from prostate_qc.measure.measurements import Measurements
from prostate_qc.results import (
    AssessmentDocument,
    AttemptState,
    CheckStatus,
    DwiVerdict,
    Purpose,
    Recommendation,
    Role,
    ScanProtocol,
    StudyDocument,
    StudyState,
    Verdict,
)
from prostate_qc.store.columns import Base, Json, now

LIVE_FIELDS = {"state", "revision", "last_received_at"}


class Study(Base):
    """One patient's exam. Two patients under one Study Instance UID are two rows.

    `received` counts its objects and `planned` those behind `body`, which is the document less the
    `LIVE_FIELDS` that the listener changes with every object. `arriving` holds until the sender pauses.
    The study is planned again at `due_at`, if nothing prompts that sooner. `scanner` made its latest scan.
    A `pulled` study came from an archive, and goes back to PACS only if `reports_wanted`. `cut_short` holds
    the series whose transfer broke off, and `confirmed_names` those that staff say are of one patient.
    It is `moved` once all its images have been sent again under another patient ID.
    """

    __tablename__ = "studies"
    __table_args__ = (
        Index(None, "scanner", "last_received_at"),
        Index(None, "scanner", "acquired_at"),
        Index(None, "recommendation", "last_received_at"),
        Index(None, "scanner", "recommendation", "last_received_at"),
        Index(None, "has_pixels", "last_received_at"),
        Index(None, "state", "scanner"),
        {"sqlite_autoincrement": True},  # a job for an erased study must not meet another under its id
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    study_uid: Mapped[str] = mapped_column(index=True)
    patient_id: Mapped[str] = mapped_column(index=True)
    patient_name: Mapped[str]
    accession_number: Mapped[str] = mapped_column(index=True)
    scanner: Mapped[str]
    state: Mapped[StudyState] = mapped_column(default=StudyState.RECEIVING)
    recommendation: Mapped[Recommendation | None]
    revision: Mapped[int] = mapped_column(default=0)
    first_received_at: Mapped[datetime] = mapped_column(default=now)
    last_received_at: Mapped[datetime] = mapped_column(default=now, index=True)
    acquired_at: Mapped[datetime | None]
    changed_at: Mapped[datetime] = mapped_column(default=now, index=True)
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    plan_asked_at: Mapped[datetime | None]
    received: Mapped[int] = mapped_column(default=0)
    planned: Mapped[int] = mapped_column(default=0)
    arriving: Mapped[bool] = mapped_column(default=False)
    anyway: Mapped[bool] = mapped_column(default=False)
    has_pixels: Mapped[bool] = mapped_column(default=True)
    scanners: Mapped[list[str]] = mapped_column(Json(list[str]), server_default="[]")
    pulled: Mapped[bool] = mapped_column(server_default=false())
    moved: Mapped[bool] = mapped_column(server_default=false())
    pi_qual: Mapped[int | None]
    reports_wanted: Mapped[bool] = mapped_column(server_default=true())
    cut_short: Mapped[list[str]] = mapped_column(Json(list[str]), server_default="[]")
    confirmed_names: Mapped[list[str]] = mapped_column(Json(list[str]), server_default="[]")
    body: Mapped[str]

    def json(self) -> str:
        """The study document, without the cost of parsing it."""
        live = to_json({name: getattr(self, name) for name in sorted(LIVE_FIELDS)}).decode()
        return f"{live[:-1]},{self.body[1:]}"

    def document(self) -> StudyDocument:
        return StudyDocument.model_validate_json(self.json())


def lock_study(session: Session, study_id: int) -> Study | None:
    """The study as it is now, held until the transaction ends. All who change a study begin here."""
    unchanged = update(Study).where(Study.id == study_id).values(revision=Study.revision)
    session.connection().execute(unchanged)
    return session.get(Study, study_id, populate_existing=True)


def body_of(document: StudyDocument) -> str:
    return document.model_dump_json(exclude=LIVE_FIELDS)


class Visit(Base):
    """A study's stay on one scanner. Only a new acquisition moves its times, and no resend or derived series.

    `scanned_at` is when its latest scan ended, by the scanner's clock, and `received_at` when that came, by
    ours. Until it `has_scans`, they are those of its first object.
    """

    __tablename__ = "visits"
    __table_args__ = (Index(None, "scanner", "scanned_at"), Index(None, "scanner", "received_at"))

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True)
    scanner: Mapped[str] = mapped_column(primary_key=True)
    scanned_at: Mapped[datetime | None]
    received_at: Mapped[datetime]
    has_scans: Mapped[bool]

    study: Mapped[Study] = relationship()


class Instance(Base):
    """One received object. `key` names its file, and is the same for a resend.

    `checksum` is that of the file, and `image` that of its UIDs and pixels alone; release 0.1.0 stored
    neither. It is `moved` once the same image has been sent again under another patient ID.
    """

    __tablename__ = "instances"
    __table_args__ = (UniqueConstraint("study_id", "key"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"))
    key: Mapped[str]
    received_at: Mapped[datetime]
    has_pixels: Mapped[bool] = mapped_column(default=True)
    checksum: Mapped[str | None]
    image: Mapped[str | None]
    moved: Mapped[bool] = mapped_column(server_default=false())
    header: Mapped[str]


class Scan(Base):
    """One acquisition: a T2, or a DWI with its maps. It outlives its assessments; labels are its own.

    `scanned_at` is by the scanner's clock. A `live` one was sent as it was made, not pulled from an archive.
    `recommendation` and `figures` are those of its current assessment. It is `retired` if later images
    showed it to be part of another scan, or no clinical one.
    """

    __tablename__ = "scans"
    __table_args__ = (
        Index(None, "scanner", "role", "received_at"),
        Index(None, "scanner", "role", "live", "received_at"),
        Index(None, "scanner", "scanned_at"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    role: Mapped[Role]
    purpose: Mapped[Purpose | None]
    series_uid: Mapped[str]
    series_number: Mapped[int | None] = mapped_column(BigInteger)
    scanner: Mapped[str]
    scanned_at: Mapped[datetime | None] = mapped_column(index=True)
    received_at: Mapped[datetime]
    live: Mapped[bool] = mapped_column(default=True)
    retired: Mapped[bool] = mapped_column(default=False)
    software_version: Mapped[str] = mapped_column(default="")
    coil: Mapped[str] = mapped_column(default="")
    protocol: Mapped[ScanProtocol] = mapped_column(Json(ScanProtocol), default=ScanProtocol())
    essentials_met: Mapped[list[str] | None] = mapped_column(Json(list[str]))
    recommendation: Mapped[Recommendation | None]

    study: Mapped[Study] = relationship()
    figures: Mapped[list["Figure"]] = relationship(cascade="all, delete-orphan", passive_deletes=True)


class Figure(Base):
    """What one check found on a scan, as a row that can be filtered, sorted and charted."""

    __tablename__ = "figures"
    __table_args__ = (Index(None, "code", "value"), Index(None, "code", "status"))

    scan_id: Mapped[int] = mapped_column(ForeignKey("scans.id", ondelete="CASCADE"), primary_key=True)
    code: Mapped[str] = mapped_column(primary_key=True)
    status: Mapped[CheckStatus]
    value: Mapped[float | None]


class AnyAssessment(Base):
    """One reading of a scan from one exact set of input files, which `id` is a digest of.

    Other inputs make another row, and this one becomes history. `t2_fingerprint` names the T2's files.
    """

    __abstract__ = True

    id: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    scan_id: Mapped[int | None] = mapped_column(index=True)
    t2_fingerprint: Mapped[str] = mapped_column(default="")
    state: Mapped[AttemptState] = mapped_column(index=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    published_at: Mapped[datetime | None] = mapped_column(index=True)
    superseded_at: Mapped[datetime | None]
    verdict: Mapped[Verdict | None] = mapped_column(Json(Verdict))

    @declared_attr
    def study(cls) -> Mapped[Study]:
        return relationship()

    @declared_attr
    def scan(cls) -> Mapped[Scan]:
        return relationship(primaryjoin=f"foreign({cls.__name__}.scan_id) == Scan.id")


class T2Assessment(AnyAssessment):
    __tablename__ = "t2_assessments"


class Assessment(AnyAssessment):
    """That of a DWI. `document` is what was last published, and `position` its place in the study's list."""

    __tablename__ = "assessments"

    dwi_series_uid: Mapped[str]
    awaits_pacs: Mapped[bool] = mapped_column(default=False, index=True)
    recommendation: Mapped[Recommendation | None]
    purpose: Mapped[Purpose | None]
    position: Mapped[int | None]
    local_p95_mm: Mapped[float | None]
    has_pixels: Mapped[bool] = mapped_column(default=True)
    support: Mapped[bool] = mapped_column(default=False, index=True)
    embedder_version: Mapped[str | None]
    verdict: Mapped[DwiVerdict | None] = mapped_column(Json(DwiVerdict))
    document: Mapped[AssessmentDocument | None] = mapped_column(Json(AssessmentDocument), deferred=True)
    measurements: Mapped[Measurements | None] = mapped_column(Json(Measurements), deferred=True)
    embedding: Mapped[list[float] | None] = mapped_column(Json(list[float]), deferred=True)


Row = TypeVar("Row", bound=AnyAssessment)


def lock_unfinished(session: Session, kind: type[Row], assessment_id: str) -> Row | None:
    """Lock the study of an assessment that still needs a result. Jobs may run twice, or too late."""
    study_id = session.scalar(select(kind.study_id).where(kind.id == assessment_id))
    if study_id is None or lock_study(session, study_id) is None:
        return None
    assessment = session.get(kind, assessment_id, populate_existing=True)
    return assessment if assessment and assessment.state is AttemptState.PROCESSING else None


def reopen_failed(connection: Connection, study_id: int) -> bool:
    """Have the study's failed assessments tried again when it is next planned. Tell whether it had any."""
    reopened = 0
    for kind in (T2Assessment, Assessment):
        failed = update(kind).filter_by(study_id=study_id, state=AttemptState.FAILED, superseded_at=None)
        reopened += connection.execute(failed.values(state=AttemptState.RECEIVING, verdict=None)).rowcount
    return reopened > 0
