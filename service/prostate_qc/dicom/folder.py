"""The DICOM objects under a folder, whatever they are called."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from prostate_qc.dicom.header import Header
from prostate_qc.dicom.limits import MAX_IMAGES_PER_STUDY, MAX_OBJECT_BYTES, Refused, check_limit
from prostate_qc.dicom.machines import scanner_of
from prostate_qc.dicom.parse import read_header
from prostate_qc.errors import ProstateQCError, UnusableImage
from prostate_qc.settings import Settings

File = TypeVar("File")


class Sorter(Generic[File]):
    """Sorts objects into each patient's study. `files` holds each object's first file, by `Header.key`."""

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self._studies: dict[str, list[Header]] = defaultdict(list)

    @property
    def studies(self) -> list[list[Header]]:
        return list(self._studies.values())

    def add(self, file: File, data: bytes) -> Header:
        """Read the header of a file with these bytes, or raise `Refused`."""
        header = read_header(data)
        if (key := header.key) not in self.files:
            study = self._studies[header.exam_key]
            check_limit(len(study) + 1, MAX_IMAGES_PER_STUDY, "images in one study")
            study.append(header)
            self.files[key] = file
        return header


@dataclass(frozen=True)
class Folder:
    """Each patient's study as its headers, each object's file by `Header.key`, and the files left out."""

    studies: list[list[Header]]
    paths: dict[str, Path]
    skipped: dict[Path, str]

    def read(self, key: str) -> bytes:
        """Give an object's bytes."""
        try:
            return self.paths[key].read_bytes()
        except OSError as error:
            raise UnusableImage("unreadable_image", f"An image cannot be read: {error.strerror}.") from error


def files_under(root: Path) -> list[Path]:
    """List the files in a folder and all below it, or the one file that `root` is."""
    if not root.exists():
        raise ProstateQCError(f"{root} does not exist.")
    return [root] if root.is_file() else sorted(path for path in root.rglob("*") if path.is_file())


def read_folder(files: Iterable[Path]) -> Folder:
    """Read the headers of a few exams, all of which stay in memory."""
    sorter = Sorter[Path]()
    skipped: dict[Path, str] = {}
    for path in files:
        try:
            check_limit(path.stat().st_size, MAX_OBJECT_BYTES, "bytes")
            sorter.add(path, path.read_bytes())
        except Refused as error:
            skipped[path] = str(error)
        except OSError as error:
            skipped[path] = f"{error.strerror}."
    return Folder(sorter.studies, sorter.files, skipped)


def named(headers: Iterable[Header], settings: Settings, scanner: str | None = None) -> list[Header]:
    """Give headers that were read from files the name of their scanner, or else all the name `scanner`."""
    return [each.model_copy(update={"scanner": scanner or scanner_of(each, settings)}) for each in headers]
