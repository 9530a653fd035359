"""How a scan is named to a reader."""

from typing import Self

from prostate_qc.results import ScannerTime, Value
from prostate_qc.store.tables import Scan, Study


class ScanName(Value):
    """Enough to recognise a scan, and to find it in PACS."""

    study_instance_uid: str
    accession_number: str
    patient_id: str
    series_number: int | None
    scanner: str
    scanned_at: ScannerTime | None

    @classmethod
    def of(cls, scan: Scan, study: Study) -> Self:
        """Name a scan of a study."""
        return cls(
            study_instance_uid=study.study_uid,
            accession_number=study.accession_number,
            patient_id=study.patient_id,
            series_number=scan.series_number,
            scanner=scan.scanner,
            scanned_at=scan.scanned_at and scan.scanned_at.replace(tzinfo=None),
        )

    def __str__(self) -> str:
        parts = [
            f"accession {self.accession_number}" if self.accession_number else f"patient {self.patient_id}",
            f"series {self.series_number}" if self.series_number is not None else "",
            f"{self.scanned_at:%Y-%m-%d}" if self.scanned_at else "",
        ]
        return "".join(filter(str.isprintable, ", ".join(filter(None, parts))))


def patient_of(study: Study) -> str:
    """Name the patient, for splitting and counting. Without an ID each study counts as one of its own."""
    return study.patient_id or study.key
