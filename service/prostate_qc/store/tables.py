"""The pipeline's tables: studies, their objects and their assessments."""

from datetime import datetime

from pydantic_core import to_json
from sqlalchemy import ForeignKey, Index, UniqueConstraint, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column, relationship

from prostate_qc.results import (
    AssessmentDocument,
    AttemptState,
    Finding,
    Measurements,
    Purpose,
    Recommendation,
    StudyDocument,
    StudyState,
)
from prostate_qc.store.columns import Base, Json, now

LIVE_FIELDS = {"state", "revision", "last_received_at"}


class Study(Base):
    """One patient's exam. Two patients under one Study Instance UID are two rows.

    `received` counts its objects and `planned` those behind `body`, which is the document less the
    `LIVE_FIELDS` that the listener changes with every object. `arriving` holds until the sender pauses.
    The study is planned again at `due_at`, if nothing prompts that sooner.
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
    received: Mapped[int] = mapped_column(default=0)
    planned: Mapped[int] = mapped_column(default=0)
    arriving: Mapped[bool] = mapped_column(default=False)
    anyway: Mapped[bool] = mapped_column(default=False)
    has_pixels: Mapped[bool] = mapped_column(default=True)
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


class Instance(Base):
    """One received object. `key` names its file and is the same for a resend, which changes nothing."""

    __tablename__ = "instances"
    __table_args__ = (UniqueConstraint("study_id", "key"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"))
    key: Mapped[str]
    received_at: Mapped[datetime]
    has_pixels: Mapped[bool] = mapped_column(default=True)
    header: Mapped[str]


class Assessment(Base):
    """One attempt with one exact set of input files, which `id` is a digest of.

    Other inputs make another row, and this one becomes history. `document` is what was last published,
    and `position` its place among the study's assessments.
    """

    __tablename__ = "assessments"

    id: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    dwi_series_uid: Mapped[str]
    t2_fingerprint: Mapped[str] = mapped_column(default="")
    state: Mapped[AttemptState]
    created_at: Mapped[datetime] = mapped_column(default=now)
    published_at: Mapped[datetime | None] = mapped_column(index=True)
    superseded_at: Mapped[datetime | None]
    awaits_pacs: Mapped[bool] = mapped_column(default=False)
    recommendation: Mapped[Recommendation | None]
    purpose: Mapped[Purpose | None]
    position: Mapped[int | None]
    local_p95_mm: Mapped[float | None]
    has_pixels: Mapped[bool] = mapped_column(default=True)
    support: Mapped[bool] = mapped_column(default=False, index=True)
    embedder_version: Mapped[str | None]
    finding: Mapped[Finding | None] = mapped_column(Json(Finding))
    document: Mapped[AssessmentDocument | None] = mapped_column(Json(AssessmentDocument), deferred=True)
    measurements: Mapped[Measurements | None] = mapped_column(Json(Measurements), deferred=True)
    embedding: Mapped[list[float] | None] = mapped_column(Json(list[float]), deferred=True)

    study: Mapped[Study] = relationship()


def lock_unfinished(session: Session, assessment_id: str) -> Assessment | None:
    """The assessment with its study locked, if it still needs a result: jobs may run twice, or too late."""
    study_id = session.scalar(select(Assessment.study_id).where(Assessment.id == assessment_id))
    if study_id is None or lock_study(session, study_id) is None:
        return None
    assessment = session.get(Assessment, assessment_id, populate_existing=True)
    return assessment if assessment and assessment.state is AttemptState.PROCESSING else None
