"""Results without names, IDs, accession numbers, UIDs, exact dates or source paths, and the key to them."""

import hmac
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prostate_qc.archive.files import BadFile
from prostate_qc.archive.messages import AssessedExam, Result
from prostate_qc.errors import ProstateQCError
from prostate_qc.results import StudyDocument
from prostate_qc.spreadsheets.writing import Cell, append_csv, write_csv

KEY_COLUMNS = (
    *("pseudonym", "patient_pseudonym", "patient_id", "patient_name"),
    *("accession_number", "study_instance_uid", "scanned_at", "source"),
)
DIGITS = 12  # hexadecimal ones: two of 100,000 exams get the same in one archive of 50,000
SHORTEST_TELLING_TEXT = 6  # a shorter ID or description, such as "1" or "T2", is part of our own sentences

_SECRET = re.compile(rb"secret-([0-9a-f]{64})")
_LISTED = re.compile(rb"(?:exam|file)-[0-9a-f]{%d}" % DIGITS)
_UID_OR_DATE = re.compile(r"\d+(\.\d+){3,}|\d{4}-\d\d-\d\d|\d{8,}")
_KINDS = {"study_instance_uid": "exam", "patient_id": "patient", "name": "protocol"}
_FAILED, _CONFLICT = "The assessment failed.", "The series disagree about whose they are."
_EMPTIED = ("patient_name", "accession_number", "description")  # staff type anything into a description


class Pseudonyms:
    """They follow from a random secret in the key file, and stay the same as long as that is kept."""

    def __init__(self, key_file: Path) -> None:
        self._key_file = key_file
        if not key_file.exists():
            key_file.touch(0o600)
        if not key_file.stat().st_size:
            with key_file.open("wb") as file:
                write_csv(file, KEY_COLUMNS, [[f"secret-{secrets.token_hex(32)}"]])
        content = key_file.read_bytes().replace(b"\0", b"")  # it may have been saved again, even as UTF-16
        if not (found := _SECRET.search(content)):
            raise ProstateQCError(
                f"{key_file} is no key file of ours, or has lost its secret. Name another with --key."
            )
        self._secret = found[1]
        self._listed = {name.decode() for name in _LISTED.findall(content)}

    def digest(self, text: str) -> str:
        """Give what stands for a text. Without the secret, nobody can tell which text it was."""
        return hmac.new(self._secret, text.encode(), "sha256").hexdigest()

    def result(self, result: Result) -> Result:
        """De-identify a result, after adding its exams to the key."""
        exams, bad_files = list(map(self._exam, result.exams)), list(map(self.bad_file, result.bad_files))
        return Result(exams=exams, bad_files=bad_files, lasting=result.lasting)

    def bad_file(self, file: BadFile) -> BadFile:
        """Replace a file's name, after adding it to the key."""
        name = self._of("file", file.source)
        self._list(name, {"source": file.source})
        return file.model_copy(update={"source": name})

    def _exam(self, exam: AssessedExam) -> AssessedExam:
        study = exam.document
        name = self._of("exam", f"{study.study_instance_uid} {study.patient_id or study.patient_name}")
        typed = [study.patient_id, study.patient_name, study.accession_number, exam.source]
        typed += [each.description for each in study.series] + [
            each.scan_protocol.name for each in study.scans
        ]
        telling = sorted(
            (text for text in typed if len(text) >= SHORTEST_TELLING_TEXT), key=len, reverse=True
        )
        fields = self._cleaned("", study.model_dump(mode="json"), telling) | {"study_instance_uid": name}
        identity = {
            "patient_pseudonym": fields["patient_id"],
            "scanned_at": study.acquired_at,
            "source": exam.source,
        }
        self._list(name, dict(study) | identity)
        folders = {self._of("scan", attempt_id): folder for attempt_id, folder in exam.folders.items()}
        return AssessedExam(document=StudyDocument(**fields), source="", folders=folders)

    def _cleaned(self, field: str, value: Any, telling: Sequence[str]) -> Any:
        """Go by the fields' names, so that a UID or a time that documents gain later is caught too."""
        if isinstance(value, dict):
            code = value.get("code", "")
            if code == "failed" or code.endswith("_conflict") or field == "conflicts":  # these quote anything
                value = value | {"text": _FAILED if code == "failed" else _CONFLICT}
            return {name: self._cleaned(name, each, telling) for name, each in value.items()}
        if isinstance(value, list):
            return [self._cleaned(field, each, telling) for each in value]
        if not (value and isinstance(value, str)) or field in _EMPTIED:
            return "" if field in _EMPTIED else value
        if field in _KINDS or field.endswith(("_uid", "_uids")):
            return self._of(_KINDS.get(field, "series"), value)
        if field == "id" or field.endswith("_id"):
            return self._of("scan", value)
        if field.endswith("_at"):
            return f"{value[:7]}-01T00:00:00"
        if field == "text":
            for text in telling:
                value = value.replace(text, "…")
            return _UID_OR_DATE.sub("…", value)
        return value

    def _of(self, kind: str, value: str) -> str:
        return f"{kind}-{self.digest(f'{kind} {value}')[:DIGITS]}"

    def _list(self, name: str, identity: dict[str, Cell]) -> None:
        if name not in self._listed:
            with self._key_file.open("ab") as file:
                append_csv(file, [[name, *(identity.get(column) for column in KEY_COLUMNS[1:])]])
            self._listed.add(name)
