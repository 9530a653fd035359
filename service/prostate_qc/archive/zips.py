"""Zips of any size. `zipfile` keeps a zip's whole directory in memory, so ours is read entry by entry."""

import os
import re
import struct
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple

from prostate_qc.errors import ProstateQCError

# Images shrink by 2 to 5 times, and masks by far more, but those are a small part of any export.
MAX_RATIO = 100
SMALL_BYTES = 256 << 20  # a zip may unpack to this much, whatever its own size

# The records of PKWARE's APPNOTE 6.3, section 4.3, less the fields that we do not read.
_END, _END_64, _ENTRY, _LOCAL = b"PK\x05\x06", b"PK\x06\x06", b"PK\x01\x02", b"PK\x03\x04"
_END_FIELDS = struct.Struct("<12x2I2x")
_END_64_FIELDS = struct.Struct("<40x2Q")
_ENTRY_FIELDS = struct.Struct("<4s4x2H4x3I3H8xI")
_LOCAL_FIELDS = struct.Struct("<4s22x2H")
_LOCATOR_64_BYTES = 20
_LONGEST_COMMENT = 0xFFFF
_SEE_ZIP_64 = 0xFFFFFFFF
_ENCRYPTED, _UTF_8 = 1, 1 << 11
_LEAVES_ITS_FOLDER = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")


class BadZip(ProstateQCError):
    """A zip that is not read. The message says why, and names no file."""


class Member(NamedTuple):
    """Where one file lies in its zip."""

    offset: int
    method: int
    packed_bytes: int
    size_bytes: int
    crc: int


class Allowance:
    """How much a zip, with all the zips inside it, may still unpack to."""

    def __init__(self, zip_bytes: int) -> None:
        self._limit = self._left = max(SMALL_BYTES, MAX_RATIO * zip_bytes)

    def spend(self, size_bytes: int) -> None:
        """Take a zip's size from what is left. One that is refused takes nothing, and so costs no other."""
        if size_bytes > self._left:
            raise BadZip(
                f"The zip unpacks past its limit of {self._limit >> 20:,} MB. A zip may unpack to "
                f"{MAX_RATIO} times its own size, and a small one to {SMALL_BYTES >> 20} MB."
            )
        self._left -= size_bytes


def members(file: IO[bytes], allowance: Allowance) -> Iterator[tuple[str, Member]]:
    """List the files in a zip, by name. One that is refused raises `BadZip` before the first is given."""
    size_bytes = 0
    try:
        for name, flags, member in _directory(file):
            size_bytes += member.size_bytes
            if _LEAVES_ITS_FOLDER.search(name):
                raise BadZip("The zip holds a file that would unpack out of its folder.")
            if flags & _ENCRYPTED:
                raise BadZip("The zip is protected by a password. Unpack it first.")
            if member.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise BadZip("The zip is compressed by another method than deflate. Unpack it first.")
    except (struct.error, ValueError, IndexError, OverflowError) as error:
        raise BadZip("The zip is damaged or cut short.") from error
    allowance.spend(size_bytes)
    yield from ((name, member) for name, _, member in _directory(file) if not name.endswith("/"))


def open_member(file: IO[bytes], member: Member) -> IO[bytes]:
    """Open one file of a zip. It is read from `file`'s position, so read it before you open another."""
    file.seek(member.offset)
    mark, name_bytes, extra_bytes = _LOCAL_FIELDS.unpack(file.read(_LOCAL_FIELDS.size))
    if mark != _LOCAL:
        raise zipfile.BadZipFile
    file.seek(name_bytes + extra_bytes, os.SEEK_CUR)
    info = zipfile.ZipInfo()
    _, info.compress_type, info.compress_size, info.file_size, info.CRC = member
    return zipfile.ZipExtFile(file, "r", info)  # type: ignore[return-value]


def _directory(file: IO[bytes]) -> Iterator[tuple[str, int, Member]]:
    at, end, shift = _directory_span(file)
    while at < end:
        file.seek(at)
        mark, flags, method, crc, packed, size, *lengths, offset = _ENTRY_FIELDS.unpack(
            file.read(_ENTRY_FIELDS.size)
        )
        if mark != _ENTRY:
            raise ValueError("no entry where one should start")
        name = file.read(lengths[0]).decode("utf-8" if flags & _UTF_8 else "cp437", "replace")
        wide = _wide_fields(file.read(lengths[1]))
        size, packed, offset = (
            wide.pop(0) if each == _SEE_ZIP_64 else each for each in (size, packed, offset)
        )
        at += _ENTRY_FIELDS.size + sum(lengths)
        yield name.replace("\\", "/"), flags, Member(offset + shift, method, packed, size, crc)


def _directory_span(file: IO[bytes]) -> tuple[int, int, int]:
    """Find where the directory starts and ends, and how many foreign bytes come before the zip."""
    records_64_bytes = _END_64_FIELDS.size + _LOCATOR_64_BYTES
    tail_at = max(file.seek(0, os.SEEK_END) - _LONGEST_COMMENT - _END_FIELDS.size - records_64_bytes, 0)
    file.seek(tail_at)
    tail = file.read()
    end = tail.rindex(_END)
    size, offset = _END_FIELDS.unpack_from(tail, end)
    if end >= records_64_bytes and tail.startswith(_END_64, end - records_64_bytes):
        end -= records_64_bytes
        size, offset = _END_64_FIELDS.unpack_from(tail, end)
    if (start := tail_at + end - size) < offset:
        raise ValueError("the directory is longer than the zip")
    return start, start + size, start - offset


def _wide_fields(extra: bytes) -> list[int]:
    """Find the 64-bit numbers that stand in for those that did not fit in an entry."""
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<2H", extra)
        if kind == 1:
            return list(struct.unpack_from(f"<{length // 8}Q", extra, 4))
        extra = extra[4 + length :]
    return []
