"""What a run asks of its workers, and what they answer."""

from pathlib import Path
from typing import Self

from pydantic import Field

from prostate_qc.archive.files import BadFile
from prostate_qc.results import Note, StudyDocument, Value


class Options(Value):
    """`scanner` names every image's scanner. `anyway` overlooks the body part, and names that differ."""

    scanner: str | None = None
    anyway: bool = False


class AssessedExam(Value):
    """A study's document, with where its files were found and where those that we made lie.

    `folders` holds a folder's name for each assessment's id, and `files` the names in each folder.
    """

    document: StudyDocument
    source: str
    folders: dict[str, str] = Field({})
    files: dict[str, list[str]] = Field({})

    def failed(self, reason: Note) -> Self:
        """Give an exam that has no verdict the reason why."""
        return self.model_copy(update={"document": self.document.model_copy(update={"reasons": [reason]})})


class Result(Value):
    """What became of the files of one Study Instance UID: more than one exam if patients share it.

    One that is not `lasting` met a failure that may pass, so the next run tries again.
    """

    exams: list[AssessedExam] = Field([])
    bad_files: list[BadFile] = Field([])
    lasting: bool = True


def common_folder(names: list[str]) -> str:
    """Name the deepest folder or zip that holds all these files."""
    first, last = Path(min(names)).parts, Path(max(names)).parts
    shared = next(
        (count for count, pair in enumerate(zip(first, last, strict=False)) if len(set(pair)) > 1), None
    )
    return str(Path(*first[:shared]))
