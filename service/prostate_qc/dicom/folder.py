"""The DICOM objects under a folder, whatever they are called."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from prostate_qc.dicom.header import Header
from prostate_qc.dicom.limits import MAX_IMAGES_PER_STUDY, MAX_OBJECT_BYTES, Refused, check_limit
from prostate_qc.dicom.parse import read_header
from prostate_qc.errors import ProstateQCError, UnusableImage


@dataclass(frozen=True)
class Folder:
    """Each patient's study as its headers, each object's file by `Header.key`, and the files left out."""

    studies: list[list[Header]]
    paths: dict[str, Path]
    skipped: dict[Path, str]

    def read(self, key: str) -> bytes:
        try:
            return self.paths[key].read_bytes()
        except OSError as error:
            raise UnusableImage("unreadable_image", f"An image cannot be read: {error.strerror}.") from error


def files_under(root: Path) -> list[Path]:
    if not root.exists():
        raise ProstateQCError(f"{root} does not exist.")
    return [root] if root.is_file() else sorted(path for path in root.rglob("*") if path.is_file())


def read_folder(files: Iterable[Path]) -> Folder:
    studies: dict[str, list[Header]] = defaultdict(list)
    paths: dict[str, Path] = {}
    skipped: dict[Path, str] = {}
    for path in files:
        try:
            check_limit(path.stat().st_size, MAX_OBJECT_BYTES, "bytes")
            header = read_header(path.read_bytes())
            check_limit(
                len(studies.get(header.exam_key, ())) + 1, MAX_IMAGES_PER_STUDY, "images in one study"
            )
        except Refused as error:
            skipped[path] = str(error)
        except OSError as error:
            skipped[path] = f"{error.strerror}."
        else:
            if paths.setdefault(header.key, path) is path:
                studies[header.exam_key].append(header)
    return Folder(list(studies.values()), paths, skipped)
