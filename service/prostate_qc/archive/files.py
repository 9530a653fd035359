"""The files of a source, in folders and in zips, and how each is read again later."""

import os
import shutil
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from prostate_qc.archive.zips import Allowance, BadZip, Member, members, open_member
from prostate_qc.errors import ProstateQCError
from prostate_qc.results import Value

MAX_NESTED_ZIPS = 3
# What file managers and DICOM media put beside the images, in lower case.
CLUTTER = ("dicomdir", ".ds_store", "thumbs.db", "desktop.ini", "__macosx")


class File(NamedTuple):
    """A file at `path`, or one inside the zip there: `members` leads to it, through any zips between.

    `name` is its path below the source, and `stamp` changes when its content does.
    """

    name: str
    path: str
    members: tuple[Member, ...]
    size_bytes: int
    stamp: int


class BadFile(Value):
    """A file that belongs to no exam. A `harmless` one is plainly no image, such as a viewer's manual."""

    source: str
    reason: str
    harmless: bool = False


class Unreadable(ProstateQCError):
    """A file whose bytes cannot be had. The message says why, and names no file."""


class Opener:
    """Reads files. It keeps the latest zip open, and unpacks one inside another to a file without a name."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._latest: tuple[tuple[str, tuple[Member, ...]], IO[bytes]] | None = None

    def read(self, file: File, count: int = -1) -> bytes:
        """Give a file's bytes, or the first `count` of them. Raises `Unreadable`."""
        with _explained(), self._open(file) as stream:
            return stream.read(count)

    def close(self) -> None:
        self._held.close()
        self._latest = None

    def _open(self, file: File) -> IO[bytes]:
        if not file.members:
            return open(file.path, "rb", buffering=0)  # noqa: PTH123 (a Path costs as much as the reading)
        address = file.path, file.members[:-1]
        if self._latest is None or self._latest[0] != address:
            self.close()
            self._latest = address, self._held.enter_context(_opened_zip(*address))
        return open_member(self._latest[1], file.members[-1])


def walk(source: Path, is_ours: Callable[[str], bool]) -> Iterator[File | BadFile]:
    """List the files of a folder, a zip or one file, in no order. Paths that are ours are passed over."""
    if not source.exists():
        raise ProstateQCError(f"{source} does not exist.")
    path, status = str(source.resolve()), source.stat()
    if source.is_dir():
        yield from _in_folder(path, "", is_ours, frozenset())
        return
    file = File(_printable(source.name), path, (), status.st_size, status.st_mtime_ns)
    if not (_is_zip(file) or zipfile.is_zipfile(source)):
        yield file
        return
    try:
        yield from _in_zip(file, Allowance(file.size_bytes))
    except BadZip as error:
        raise ProstateQCError(f"{source}: {error}") from error


def _in_folder(
    path: str, prefix: str, is_ours: Callable[[str], bool], above: frozenset[str]
) -> Iterator[File | BadFile]:
    """Follow links too, but none that leads back to a folder `above`."""
    if (real := os.path.realpath(path)) in above:
        return
    with os.scandir(real) as entries:
        for entry in entries:
            if _is_clutter(entry.name) or is_ours(entry.path):
                continue
            name = prefix + _printable(entry.name)
            try:
                with _explained():
                    status = entry.stat()
                    file = File(name, entry.path, (), status.st_size, status.st_mtime_ns)
                    if entry.is_dir() and not (entry.is_symlink() and _leads_up(entry.path, real)):
                        yield from _in_folder(entry.path, f"{name}/", is_ours, above | {real})
                    elif entry.is_file():
                        yield from _in_zip(file, Allowance(file.size_bytes)) if _is_zip(file) else [file]
            except (BadZip, Unreadable) as error:
                yield BadFile(source=name, reason=str(error))


def _in_zip(outer: File, allowance: Allowance) -> Iterator[File | BadFile]:
    if len(outer.members) >= MAX_NESTED_ZIPS:
        raise BadZip(f"Zips are nested deeper than the limit of {MAX_NESTED_ZIPS}.")
    with _explained(), _opened_zip(outer.path, outer.members) as stream:
        for name, member in members(stream, allowance):
            if any(map(_is_clutter, name.split("/"))):
                continue
            file = File(
                f"{outer.name}/{name}", outer.path, (*outer.members, member), member.size_bytes, member.crc
            )
            try:
                yield from _in_zip(file, allowance) if _is_zip(file) else [file]
            except (BadZip, Unreadable) as error:
                yield BadFile(source=file.name, reason=str(error))


@contextmanager
def _opened_zip(path: str, inside: tuple[Member, ...]) -> Iterator[IO[bytes]]:
    with ExitStack() as opened:
        stream: IO[bytes] = opened.enter_context(Path(path).open("rb"))
        for member in inside:
            packed, stream = open_member(stream, member), opened.enter_context(TemporaryFile())
            shutil.copyfileobj(packed, stream)
        yield stream


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreadable(f"It cannot be read: {error.strerror}.") from error
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, ValueError) as error:
        raise Unreadable("It is damaged inside its zip.") from error


def _leads_up(link: str, folder: str) -> bool:
    return Path(folder).is_relative_to(Path(link).resolve())


def _is_zip(file: File) -> bool:
    return file.name.lower().endswith(".zip")


def _is_clutter(name: str) -> bool:
    return name.lower() in CLUTTER or name.startswith("._")


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
