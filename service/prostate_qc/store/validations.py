"""Who validated a scanner, on what, and until when; and which scans that covers."""

from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.plan.protocol_change import is_among
from prostate_qc.results import Limits, Role, ScanProtocol
from prostate_qc.store.columns import Base, Json, now
from prostate_qc.store.tables import Scan

Protocols = dict[Role, list[ScanProtocol]]
CLOCK_SLACK = timedelta(hours=1)  # a console's clock is put back by that much when summer time ends


class Validation(Base):
    """A site's word that it has checked the verdicts on one scanner. It holds until `ended_at`.

    `report` is the commissioning report as it then stood, as JSON; one from release 0.1.0 has none, and no
    `limits`. `scanner_clock` is when the latest scan before it was made, which tells an old exam that is
    sent again from a new one. A software version or a protocol that was unknown is taken from the next scan.
    """

    __tablename__ = "validations"

    id: Mapped[int] = mapped_column(primary_key=True)
    scanner: Mapped[str] = mapped_column(index=True)
    by: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)
    report_id: Mapped[str | None]
    report: Mapped[str | None] = mapped_column(deferred=True)
    model_version: Mapped[str]
    limits: Mapped[Limits | None] = mapped_column(Json(Limits))
    software_versions: Mapped[dict[Role, str]] = mapped_column(Json(dict[Role, str]))
    protocols: Mapped[Protocols] = mapped_column(Json(Protocols))
    scanner_clock: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    why_ended: Mapped[str | None]

    def is_later_than(self, scan: Scan) -> bool:
        """Tell whether, by the scanner's own clock, the scan was made before the validation."""
        if scan.scanned_at is None or self.scanner_clock is None:
            return False
        return scan.scanned_at.replace(tzinfo=None) < self.scanner_clock.replace(tzinfo=None) - CLOCK_SLACK

    def has_software_of(self, scan: Scan) -> bool:
        """Tell whether the scan states no other software than that which was validated."""
        return scan.software_version in ("", self.software_versions.get(scan.role, scan.software_version))

    def has_protocol_of(self, scan: Scan) -> bool:
        """Tell whether the scan was made with a protocol that was validated."""
        return scan.role not in self.protocols or is_among(scan.protocol, self.protocols[scan.role])

    def covers(self, scan: Scan) -> bool:
        """Tell whether the scan was made and sent while this held, on the scanner as it was validated."""
        is_in_time = self.at <= scan.received_at and not (self.ended_at and self.ended_at <= scan.received_at)
        is_alike = self.has_software_of(scan) and self.has_protocol_of(scan)
        return scan.live and is_in_time and is_alike and not self.is_later_than(scan)


def of_scanner(session: Session, scanner: str) -> list[Validation]:
    """List a scanner's validations, newest first."""
    return list(session.scalars(select(Validation).filter_by(scanner=scanner).order_by(Validation.id.desc())))


def in_force(session: Session, scanner: str) -> Validation | None:
    """Find the validation that has not ended."""
    return session.scalar(select(Validation).filter_by(scanner=scanner, ended_at=None))


def is_validated(session: Session, scan: Scan) -> bool:
    """Tell whether any validation of its scanner covers the scan."""
    return any(each.covers(scan) for each in of_scanner(session, scan.scanner))
