"""Which files belong to which study. They may lie anywhere, so all are listed first, on disk."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

from prostate_qc.archive.files import BadFile, File, Opener, Unreadable
from prostate_qc.archive.zips import Member

HEAD_BYTES = 16 << 10  # the UIDs come before the vendors' large private attributes
LONG_HEAD_BYTES = 16 << 20

# The Study Instance UID, and straight after it the tag of the series', in either little-endian encoding.
_STUDY_UID = re.compile(
    rb"\x20\x00\x0d\x00(?:UI..|..\0\0)([0-9A-Za-z._-]{1,64})[\0 ]?\x20\x00\x0e\x00", re.DOTALL
)
_NO_IMAGE = re.compile(
    r"\.(txt|md|pdf|rtf|docx?|xlsx?|csv|json|toml|xml|html?|css|js|log|ini|inf|cfg|config|exe|dll|jar|chm|bat"
    r"|png|jpe?g|gif|bmp|ico)$|(^|/)(readme|license)$",
    re.IGNORECASE,
)


class Index:
    """Lives in a temporary database, which has no name and so leaves no path or UID behind."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(
            "CREATE TABLE files (study, name, file); CREATE TABLE bad_files (name, bad_file);"
            "CREATE INDEX by_study ON files (study);"
        )

    def add(self, found: Iterable[File | BadFile]) -> Iterator[str | BadFile]:
        """Look at the start of each file, and give its Study Instance UID or the reason why it has none."""
        with closing(Opener()) as opener:
            for file in found:
                outcome = _study_of(file, opener) if isinstance(file, File) else file
                if isinstance(outcome, BadFile):
                    self._db.execute(
                        "INSERT INTO bad_files VALUES (?, ?)", (outcome.source, outcome.model_dump_json())
                    )
                elif isinstance(file, File):
                    self._db.execute(
                        "INSERT INTO files VALUES (?, ?, ?)", (outcome, file.name, json.dumps(file))
                    )
                yield outcome

    def studies(self) -> list[str]:
        """List the Study Instance UIDs, in the order of their first files' names."""
        return [
            uid for (uid,) in self._db.execute("SELECT study FROM files GROUP BY study ORDER BY min(name)")
        ]

    def files(self, study_uid: str) -> list[File]:
        """List a study's files by name."""
        rows = self._db.execute("SELECT file FROM files WHERE study = ? ORDER BY name", (study_uid,))
        return [file_from(json.loads(text)) for (text,) in rows]

    def bad_files(self) -> Iterator[BadFile]:
        rows = self._db.execute("SELECT bad_file FROM bad_files ORDER BY name")
        return (BadFile.model_validate_json(text) for (text,) in rows)

    def close(self) -> None:
        self._db.close()


def file_from(fields: list) -> File:
    """Make a `File` again of what JSON made of it."""
    file = File(*fields)
    return file._replace(members=tuple(Member(*each) for each in file.members))


def _study_of(file: File, opener: Opener) -> str | BadFile:
    """Search for the UID, which is twenty times as quick as parsing, and parse only where that is unclear."""
    try:
        head = opener.read(file, HEAD_BYTES)
        if len(uids := set(_STUDY_UID.findall(head))) == 1:
            return uids.pop().decode()
        if _NO_IMAGE.search(file.name) and head[128:132] != b"DICM":
            return BadFile(source=file.name, reason="It is no DICOM file.", harmless=True)
        head = opener.read(file, LONG_HEAD_BYTES)
    except Unreadable as error:
        return BadFile(source=file.name, reason=str(error))

    from prostate_qc.dicom.limits import Refused
    from prostate_qc.dicom.parse import read_header

    try:
        return read_header(head).study_instance_uid
    except Refused as error:
        reason = (
            str(error) if head[128:132] == b"DICM" else "It is no DICOM file." if head else "It is empty."
        )
        return BadFile(source=file.name, reason=reason)
