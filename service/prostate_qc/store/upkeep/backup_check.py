"""What a backup holds, and whether all of it is still there and unchanged."""

import hashlib
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from prostate_qc.dicom.limits import Refused
from prostate_qc.dicom.parse import read_header
from prostate_qc.errors import ProstateQCError
from prostate_qc.store.folder.disk import write_durably

DATABASE = "backup.sqlite"  # it gets this name last, so a backup that was cut short cannot be restored
MANIFEST = "manifest.sha256"  # as `sha256sum --check` reads it
WITHOUT_MANIFEST = "0001"  # the schema of release 0.1.0

Progress = Callable[[list[str], str], Iterable[str]]  # shows how far a step is through these names
_LINE = re.compile(r"([0-9a-f]{64})  (.+)")
_OWN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def quietly(names: list[str], _: str) -> Iterable[str]:
    """Show no progress."""
    return names


@dataclass(frozen=True)
class Contents:
    """The files of a backup, by their paths in it. `damaged` says what is wrong with each that is not intact.

    Without a manifest a file counts as intact if it is whole, though its bytes may have changed.
    """

    studies: int
    intact: list[str]
    damaged: dict[str, str]
    has_manifest: bool = True

    @property
    def damage(self) -> str:
        """Say in a sentence what is damaged."""
        first = [f"{name} {fault}" for name, fault in list(self.damaged.items())[:3]]
        total = len(self.intact) + len(self.damaged)
        more = ", and more" if len(self.damaged) > len(first) else ""
        return f"Damaged files: {len(self.damaged)} of {total}. {', '.join(first)}{more}."


def checksum(path: Path) -> str:
    """Compute a file's SHA-256 without holding it in memory: the database may be gigabytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_manifest(folder: Path, checksums: Mapping[str, str]) -> None:
    """List the files. The database comes last, so a manifest that is cut short is known by its lack."""
    names = sorted(checksums, key=lambda name: (name == DATABASE, name))
    write_durably(folder / MANIFEST, "".join(f"{checksums[name]}  {name}\n" for name in names).encode())


def check(folder: Path, progress: Progress = quietly) -> Contents:
    """Read all of a backup, and change nothing. Raises if its database or its manifest cannot be trusted."""
    if not (folder / DATABASE).is_file():
        raise ProstateQCError(f"{folder} is not a complete backup: it has no {DATABASE}.")
    listed = _read_manifest(folder) if (folder / MANIFEST).exists() else None
    if listed is not None and listed.pop(DATABASE) != checksum(folder / DATABASE):
        raise ProstateQCError(f"The backup {folder} is damaged: {DATABASE} has changed since it was written.")
    try:
        with closing(
            sqlite3.connect(f"{(folder / DATABASE).resolve().as_uri()}?immutable=1", uri=True)
        ) as rows:
            if rows.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError("it fails SQLite's integrity check")
            keys = {key for (key,) in rows.execute("SELECT key FROM studies")}
            if listed is not None:
                faults = {
                    name: _change(folder / name, listed[name]) for name in progress([*listed], "Checking")
                }
            elif rows.execute("SELECT version_num FROM alembic_version").fetchall() == [(WITHOUT_MANIFEST,)]:
                faults = dict(_faults_by_rows(folder, rows, keys, progress))
            else:
                raise ProstateQCError(f"{folder} is not a complete backup: it has no {MANIFEST}.")
    except sqlite3.Error as error:
        raise ProstateQCError(
            f"The backup {folder} is damaged: {DATABASE} cannot be read ({error})."
        ) from error
    intact = [name for name, fault in faults.items() if not fault]
    damaged = {name: fault for name, fault in faults.items() if fault}
    return Contents(len(keys), intact, damaged, has_manifest=listed is not None)


def study_files(folder: Path, study_keys: Iterable[str]) -> list[str]:
    """List the finished files of these studies in a data folder or a backup, and none of a file server's."""
    paths = (path for key in sorted(study_keys) for path in sorted((folder / path_of(key)).glob("*")))
    ours = (path for path in paths if _OWN_NAME.fullmatch(path.name) and path.suffix != ".partial")
    return [path.relative_to(folder).as_posix() for path in ours if path.is_file()]


def path_of(study_key: str, name: str = "") -> str:
    """Give the path of a study's folder, or of a file in it, within a data folder or a backup."""
    return f"studies/{study_key[:2]}/{study_key}/{name}"


def _read_manifest(folder: Path) -> dict[str, str]:
    lines = [_LINE.fullmatch(line) for line in (folder / MANIFEST).read_text(errors="replace").splitlines()]
    listed = {line[2]: line[1] for line in lines if line and _is_within(Path(line[2]))}
    if len(listed) != len(lines) or DATABASE not in listed:
        raise ProstateQCError(f"The backup {folder} is damaged: {MANIFEST} is cut short or garbled.")
    return listed


def _is_within(path: Path) -> bool:
    return str(path) == DATABASE or (path.parts[:1] == ("studies",) and ".." not in path.parts)


def _change(path: Path, expected: str) -> str:
    return "" if path.is_file() and checksum(path) == expected else _absence(path) or "has changed"


def _absence(path: Path) -> str:
    return "is missing" if not path.is_file() else "" if path.stat().st_size else "is empty"


def _faults_by_rows(
    folder: Path, rows: sqlite3.Connection, keys: set[str], progress: Progress
) -> Iterator[tuple[str, str]]:
    """Each image that the rows name must be there and be that image, and so must a support scan's volumes."""
    images = """SELECT s.key, i.key,
        json_extract(i.header, '$.sop_instance_uid'), json_type(i.header, '$.pixels')
        FROM instances i JOIN studies s ON s.id = i.study_id WHERE i.has_pixels"""
    expected = {path_of(study, f"{key}.dcm"): rest for study, key, *rest in rows.execute(images)}
    support = """SELECT s.key, a.id, a.t2_fingerprint
        FROM assessments a JOIN studies s ON s.id = a.study_id WHERE a.support AND a.has_pixels"""
    volumes = [
        path_of(study, name)
        for study, key, t2 in rows.execute(support)
        for name in (f"{key}.pair", f"{key}.maps", f"{t2}.t2")
    ]
    for name in progress(sorted({*expected, *volumes, *study_files(folder, keys)}), "Checking"):
        fault = _absence(folder / name)
        if not fault and name in expected:
            uid, pixels = expected[name]
            fault = "" if _is_image(folder / name, uid, pixels == "object") else "is cut short or garbled"
        yield name, fault


def _is_image(path: Path, sop_instance_uid: str, had_pixels: bool) -> bool:
    try:
        header = read_header(path.read_bytes())
    except Refused:
        return False
    is_cut = had_pixels and header.damage is not None and header.damage.code == "unreadable_image"
    return header.sop_instance_uid == sop_instance_uid and not is_cut
