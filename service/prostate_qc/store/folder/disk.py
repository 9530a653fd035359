"""Writing files so that none is ever half there, and reading received objects as they were written."""

import hashlib
import os
from pathlib import Path
from typing import Self
from uuid import uuid4


class LostFile(Exception):
    """A stored file is missing, or is not as it was written."""


class Draft:
    """A file without a name yet. On leaving its `with` block it is deleted, unless it was placed."""

    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self._path, self._is_durable = folder / f"{uuid4().hex}.partial", durable
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | (os.O_SYNC * durable), 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
        self._path.unlink(missing_ok=True)

    def write(self, data: bytes) -> None:
        """Write the bytes, to the disk itself if durable. As one system call, it lets other threads run."""
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def place(self, path: Path) -> None:
        self._path.replace(path)
        if self._is_durable:
            sync(path.parent)


def write_durably(path: Path, data: bytes) -> None:
    """Write a file that survives a power cut. Until this returns it is absent, or as it was."""
    with Draft(path.parent) as draft:
        draft.write(data)
        draft.place(path)


def sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_received(folder: Path, key: str, expected: str | None) -> bytes:
    """Read a received object. One without an `expected` checksum is unverified, not damaged."""
    data = read(folder / f"{key}.dcm")
    if expected and checksum(data) != expected:
        raise LostFile
    return data


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise LostFile from None
