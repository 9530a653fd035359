"""An object on its way in: in memory while it is small, and in a nameless file once it is not."""

import mmap
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from prostate_qc.dicom.limits import MAX_OBJECT_BYTES, OUT_OF_RESOURCES, Refused

IN_MEMORY_BYTES = 2 << 20  # holds any classic MR image
HUGE_BYTES = 32 << 20  # more than an enhanced T2 or DWI
START_BYTES = 1 << 16  # an object's UIDs lie well within these

# An object is read back whole to be stored, so the large take turns.
_large_turns, _huge_turn = threading.Semaphore(4), threading.Semaphore(1)


class Spool(BytesIO):
    """What pynetdicom writes a data set into. Past a limit it keeps only the `start`, and the `refusal`.

    `make_room` is told the size that the file would grow to, and raises `Refused` if there is no room.
    """

    def __init__(self, folder: Path, make_room: Callable[[int], None]) -> None:
        super().__init__()
        self._folder, self._make_room = folder, make_room
        self._file: IO[bytes] | None = None
        self.start = b""
        self.bytes_on_disk = 0
        self.refusal: Refused | None = None

    def write(self, data: Any) -> int:
        self.start += bytes(data[: START_BYTES - len(self.start)])
        if self.refusal is None:
            super().write(data)
            if self.tell() > IN_MEMORY_BYTES:
                self._spill()
        return len(data)

    @contextmanager
    def contents(self, prefix: bytes) -> Iterator[bytes]:
        """Give `prefix` and all that was written, for as long as it may take up memory."""
        if self._file and self.refusal is None:
            self._spill()
        if self.refusal:
            raise self.refusal
        if self._file is None:
            yield prefix + self.getvalue()
            return
        with _huge_turn if self.bytes_on_disk > HUGE_BYTES else _large_turns:
            with mmap.mmap(self._file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
                data = b"".join([prefix, mapped])
            self.discard()
            yield data

    def discard(self) -> None:
        """Give its disk space back."""
        if self._file:
            self._file.close()
        self._file, self.bytes_on_disk = None, 0

    def _spill(self) -> None:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        try:
            if (size := self.bytes_on_disk + len(data)) > MAX_OBJECT_BYTES:
                text = f"An object may have at most {MAX_OBJECT_BYTES >> 20} MB."
                raise Refused(OUT_OF_RESOURCES, "over_limit", text)
            self._make_room(size)
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            if os.write(self._file.fileno(), data) < len(data):
                raise OSError
            self.bytes_on_disk = size
        except Refused as refusal:
            self.refusal = refusal.with_traceback(None)
        except OSError:
            self.refusal = Refused(OUT_OF_RESOURCES, "storage_failed", "Storage is unavailable.")
        if self.refusal:
            self.discard()
