"""A site's versioned prototype sets and refitted ensembles, and which of them answer for a scanner.

A set stores which scans it is made of, not their embeddings. So it follows them when they are embedded again
by a new model, and loses a patient who is erased.
"""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import ForeignKey, Select, select
from sqlalchemy.orm import Mapped, Session, joinedload, mapped_column, relationship, selectinload

from prostate_qc.assess.ensemble import Ensemble
from prostate_qc.assess.prototypes import SHOTS, PrototypeSet, Support
from prostate_qc.dicom.header import digest
from prostate_qc.site.adaptation.review import Review
from prostate_qc.site.installed import Installed
from prostate_qc.store.columns import Base, Json, now
from prostate_qc.store.tables import Assessment, Study


class Kind(StrEnum):
    PROTOTYPES = "prototypes"
    ENSEMBLE = "ensemble"


class SupportScan(Base):
    """`label` is the one that the scan had when the set was built."""

    __tablename__ = "support_scans"

    adaptation_id: Mapped[int] = mapped_column(
        ForeignKey("adaptations.id", ondelete="CASCADE"), primary_key=True
    )
    assessment_id: Mapped[str] = mapped_column(
        ForeignKey("assessments.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    label: Mapped[str]

    assessment: Mapped[Assessment] = relationship()


class Adaptation(Base):
    """A prototype set or an ensemble, for one `scanner` or, with None, the whole site.

    Of those with the same kind, task and scanner, the last activated answers. Rolling it back clears its
    `activated_at`, which uncovers the one before.
    """

    __tablename__ = "adaptations"
    __table_args__ = ({"sqlite_autoincrement": True},)  # assessments name a set by its id for good

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[Kind]
    task: Mapped[str]
    scanner: Mapped[str | None]
    better: Mapped[str]
    worse: Mapped[str]
    model_version: Mapped[str]
    created_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    activated_at: Mapped[datetime | None]
    ensemble: Mapped[Ensemble | None] = mapped_column(Json(Ensemble))
    cross_validation: Mapped[Review | None] = mapped_column(Json(Review))

    support: Mapped[list[SupportScan]] = relationship(
        cascade="all, delete-orphan", passive_deletes=True, order_by=SupportScan.assessment_id
    )

    @property
    def slot(self) -> tuple[Kind, str, str | None]:
        return self.kind, self.task, self.scanner

    def version(self, models: Installed) -> str:
        """Name the version that assessments record. A set's changes with its scans and their embedder."""
        if self.ensemble:
            return self.ensemble.version
        made_of = digest(models.embedder_version, *(scan.assessment_id for scan in self.support))
        return f"{self.task}-{self.id}-{made_of[:6]}"

    def why_silent(self, models: Installed) -> str | None:
        """Say why this cannot answer at present, if it cannot."""
        if self.kind is Kind.ENSEMBLE:
            is_current = self.model_version == models.model_version
            return None if is_current else "It was fitted to the factors of another model. Refit it."
        if stale := sum(scan.assessment.embedder_version != models.embedder_version for scan in self.support):
            return f"It was made with another model, and {stale} of its scans are still to be embedded again."
        if (
            min(sum(scan.label == name for scan in self.support) for name in (self.better, self.worse))
            < SHOTS
        ):
            return f"An erasure has left it fewer than {SHOTS} scans of one class. Build a new set."
        return None

    def prototypes(self, models: Installed) -> PrototypeSet:
        """Make the set from the present embeddings of its scans."""
        return PrototypeSet(
            task=self.task,
            classes=(self.better, self.worse),
            version=self.version(models),
            model_version=models.embedder_version,
            support=[
                Support(
                    assessment_id=scan.assessment_id, label=scan.label, embedding=scan.assessment.embedding
                )
                for scan in self.support
            ],
        )


def with_support() -> Select[Adaptation]:
    """Start a query for adaptations that loads their scans, with embeddings and studies."""
    scans = selectinload(Adaptation.support).joinedload(SupportScan.assessment)
    return select(Adaptation).options(
        scans.undefer(Assessment.embedding),
        scans.options(joinedload(Assessment.study).defer(Study.body), joinedload(Assessment.scan)),
    )


def active_ids(session: Session) -> set[int]:
    """Find the last activated of each kind, task and scanner."""
    activated = (
        select(Adaptation).where(Adaptation.activated_at.is_not(None)).order_by(Adaptation.activated_at)
    )
    return set({row.slot: row.id for row in session.scalars(activated)}.values())


def answering(session: Session, models: Installed, scanner: str | None) -> dict[tuple[Kind, str], Adaptation]:
    """Find what answers, by kind and task: the scanner's own, else the site's, if it is able to."""
    if not (ids := active_ids(session)):
        return {}
    applies = Adaptation.scanner.is_(None) | (Adaptation.scanner == scanner)
    rows = session.scalars(with_support().where(Adaptation.id.in_(ids), applies))
    site_first = sorted(rows, key=lambda row: row.scanner is not None)
    return {(row.kind, row.task): row for row in site_first if not row.why_silent(models)}
