"""The scans of a study, as the rest of the product knows them: its T2s, and its DWI attempts."""

from dataclasses import dataclass
from datetime import datetime

from prostate_qc.dicom.header import digest
from prostate_qc.dicom.load import DiffusionImages
from prostate_qc.dicom.stack import Stack
from prostate_qc.results import Note, Purpose, ScanFacts

MAY_BE_CUT = "may_be_cut"  # a fault that counts only if the gland turns out not to be covered


@dataclass(frozen=True)
class PlannedScan:
    """One acquisition. The first of its `series_uids` names it. `faults` say which images are missing.

    While it is not `whole` more images may come, so it is judged only once its series have gone quiet.
    """

    series_uids: tuple[str, ...]
    series_number: int | None
    frame_of_reference_uid: str
    facts: ScanFacts
    ended_at: datetime | None
    faults: tuple[Note, ...]
    whole: bool

    @property
    def series_uid(self) -> str:
        return self.series_uids[0]

    @property
    def key(self) -> str:
        return digest(self.series_uid)


@dataclass(frozen=True)
class T2(PlannedScan):
    """An axial T2. A `makeshift` one is too wide, too thick or otherwise not made for the prostate."""

    stack: Stack
    makeshift: bool

    @property
    def fingerprint(self) -> str:
        """Changes with any input of the T2's verdict."""
        return digest(self.stack.fingerprint, [fault.text for fault in self.faults])


@dataclass(frozen=True)
class Attempt(PlannedScan):
    """One clinical DWI acquisition with its maps, and the T2 that it is measured against."""

    purpose: Purpose
    images: DiffusionImages
    t2: T2 | None
    same_frame: bool
    protocol: list[Note]

    @property
    def source_key(self) -> str:
        """One of its images, from which results take their patient and study."""
        return self.images.stacks[0].header.key

    @property
    def fingerprint(self) -> str:
        """Changes with any input of the attempt's verdict."""
        faults = [fault.text for fault in self.faults]
        return digest(self.images.fingerprint, self.t2 and self.t2.fingerprint, self.same_frame, faults)
