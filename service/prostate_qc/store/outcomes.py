"""How each exam went on each scanner, as one narrow row, so that trends over years need no document."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any

from sqlalchemy import ForeignKey, delete, insert, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.assess.comparison import Scan, best, fruitless_repeats
from prostate_qc.results import CheckStatus, Purpose, Recommendation, ScanDocument, StudyDocument
from prostate_qc.store.columns import Base
from prostate_qc.store.tables import Study, Visit


class Outcome(Base):
    """A study's scans on one scanner, once any of them has a verdict. It follows from the study's document.

    `day` is that of the last scan, by the console's clock. `warp_um` is the local warp at the first attempt.
    `faults` lists, with spaces between, the codes of the checks that any scan failed.
    """

    __tablename__ = "outcomes"
    __table_args__ = ({"sqlite_with_rowid": False},)  # so the rows lie in the order in which trends read them

    scanner: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(
        ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    had_rescan: Mapped[bool]
    warp_um: Mapped[int | None]
    repeats: Mapped[int]
    repeats_helped: Mapped[int]
    faults: Mapped[str | None]
    pi_qual: Mapped[int | None]


def note(session: Session, study: Study, document: StudyDocument) -> None:
    """Bring a study's outcomes in step with its document."""
    session.execute(delete(Outcome).filter_by(study_id=study.id))
    for visit in session.scalars(select(Visit).filter_by(study_id=study.id)).all():
        if values := outcome_of(document, visit.scanner, visit.scanned_at, visit.received_at):
            session.execute(insert(Outcome).values(study_id=study.id, **values))


def outcome_of(
    study: StudyDocument, scanner: str, scanned_at: datetime | None, received_at: datetime
) -> dict[str, Any] | None:
    """Work out the columns of one row. Images that state no date count on the day on which they came."""
    t2s, attempts = judged_on(scanner, study, study.t2_checks), judged_on(scanner, study, study.assessments)
    scans: list[ScanDocument] = [*t2s, *attempts]
    if not scans:
        return None
    alike: list[Sequence[Any]] = [[t2 for t2 in t2s if not t2.makeshift]]
    alike += [[each for each in attempts if each.purpose is purpose] for purpose in Purpose]
    gains = [gained for repeats in alike for gained in _gains(repeats)]
    warp_mm = attempts[0].displacement.local_p95_mm if attempts else None
    failed = {check.code for scan in scans for check in scan.checks if check.status is CheckStatus.FAIL}
    return {
        "scanner": scanner,
        "day": (scanned_at or received_at.astimezone()).date(),
        "had_rescan": any(scan.recommendation is Recommendation.RESCAN for scan in scans),
        "warp_um": None if warp_mm is None else round(1000 * warp_mm),
        "repeats": len(gains),
        "repeats_helped": sum(gains),
        "faults": " ".join(sorted(failed)) or None,
        "pi_qual": study.pi_qual.score if study.pi_qual else None,
    }


def judged_on(scanner: str, study: StudyDocument, scans: Sequence[Scan]) -> list[Scan]:
    """Pick those of a study's scans that one scanner made, and that have a verdict."""
    return [scan for scan in scans if scan.recommendation and (scan.scanner or study.scanner) == scanner]


def _gains(repeats: Sequence[ScanDocument]) -> Iterator[bool]:
    """Tell for each repeat of a scan that was not accepted whether it helped, as the advice judges that."""
    for count in range(1, len(repeats)):
        if best(repeats[:count]).recommendation is not Recommendation.ACCEPT:
            yield fruitless_repeats(repeats[: count + 1]) == 0
