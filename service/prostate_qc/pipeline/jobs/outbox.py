"""The objects that wait for PACS."""

from collections.abc import Mapping
from io import BytesIO

from pydicom import Dataset, dcmread

from prostate_qc.dicom.header import digest
from prostate_qc.store.database import Store
from prostate_qc.store.folder.disk import LostFile, checksum, read, write_durably
from prostate_qc.store.tables import Assessment

REPORT = "report"  # the one object that every assessment has


class Outbox:
    """An assessment's objects for PACS, kept as files so that every try sends the same ones."""

    def __init__(self, store: Store, assessment: Assessment) -> None:
        study = assessment.study
        self._folder = store.files.folder(study.key)
        self._id = digest(assessment.id, study.patient_name, study.accession_number)  # a correction redraws

    def fill(self, objects: Mapping[str, Dataset]) -> None:
        """Keep the objects by name, each after its checksum. The report goes last: it marks the set whole."""
        for path in self._folder.glob(f"{self._id}.*.report"):
            path.unlink(missing_ok=True)
        for name in sorted(objects, key=REPORT.__eq__):
            objects[name].save_as(encoded := BytesIO(), enforce_file_format=True)
            data = encoded.getvalue()
            write_durably(self._folder / f"{self._id}.{name}.report", f"{checksum(data)}\n".encode() + data)

    def unsent(self) -> dict[str, Dataset]:
        """Read the objects that PACS has not taken. Raises `LostFile` unless all are as they were drawn."""
        objects: dict[str, Dataset] = {}
        for name in sorted(
            {path.suffixes[0][1:] for path in self._folder.glob(f"{self._id}.*.report")} | {REPORT}
        ):
            if not (self._folder / f"{self._id}.{name}.taken").exists():
                expected, _, data = read(self._folder / f"{self._id}.{name}.report").partition(b"\n")
                if checksum(data).encode() != expected:
                    raise LostFile
                objects[name] = dcmread(BytesIO(data))
        return objects

    def note_taken(self, name: str) -> None:
        """Remember that PACS has stored an object, so that it is not sent again with the others."""
        write_durably(self._folder / f"{self._id}.{name}.taken", b"")
