"""Tolerant, fast access to the attributes of an encoded object.

pydicom splits the bytes into raw elements. Only the values that are asked for are converted, and one that is
malformed reads as absent, so that a bad date or name never costs an image.
"""

import math
import re
import struct
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from typing import Any

from pydicom import uid
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import DicomDictionary, keyword_dict
from pydicom.filereader import data_element_generator
from pydicom.values import convert_SQ

# pydicom's warnings quote the offending values, which may be a patient's.
warnings.filterwarnings("ignore", module=r"pydicom\..*")

CHARACTER_SET = 0x00080005
FRAME_GROUPS = 0x52009229
PIXEL_DATA = 0x7FE00010
MAX_TEXT = 256
MAX_ELEMENTS = 20_000  # real objects have a few hundred; a run of zeros reads as millions

_BINARY = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d"}
_UNTYPED = (None, "UN", "OB")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True)
class Private:
    """A vendor's attribute. `vr` gives the type that implicit VR and de-identifiers lose."""

    group: int
    creator: str
    offset: int
    vr: str


class Elements:
    """The attributes of a data set or of a sequence item, by keyword or as `Private`."""

    def __init__(self, raw: Mapping[int, Any]) -> None:
        self._raw = raw
        self._blocks: dict[tuple[int, str], int | None] = {}

    def __or__(self, other: "Elements") -> "Elements":
        return Elements({**self._raw, **other._raw})

    def data(self, name: str | Private) -> bytes:
        value = getattr(self._find(name), "value", None)
        return value if isinstance(value, bytes) else b""

    def code(self, name: str | Private) -> str:
        """A value in the default repertoire, such as a UID or a code string."""
        return _printable(self.data(name)[:MAX_TEXT].decode("latin-1"))

    def text(self, name: str) -> str:
        """A value in the object's character set."""
        value = self.data(name)[: 4 * MAX_TEXT]
        if value.isascii() and b"\x1b" not in value:
            return _printable(value.decode())
        encodings = convert_encodings(self.code("SpecificCharacterSet").split("\\"))
        try:
            return _printable(decode_bytes(value, encodings, {ord("^"), ord("=")}))
        except (LookupError, ValueError):  # pydicom takes the name of any Python codec for a character set
            return _printable(value.decode("latin-1"))

    def numbers(self, name: str | Private) -> tuple[float, ...]:
        element = self._find(name)
        if element is None or not isinstance(element.value, bytes):
            return ()
        vr = element.VR
        if vr in _UNTYPED:
            vr = name.vr if isinstance(name, Private) else DicomDictionary[element.tag][0]
        try:
            if vr in _BINARY:
                layout = "><"[element.is_little_endian] + _BINARY[vr]
                values = tuple(value for (value,) in struct.iter_unpack(layout, element.value))
            else:
                values = tuple(map(float, element.value.strip(b"\0").split(b"\\")))
        except (ValueError, struct.error):
            return ()
        return values if all(map(math.isfinite, values)) else ()

    def number(self, name: str | Private) -> float | None:
        return next(iter(self.numbers(name)), None)

    def integer(self, name: str | Private) -> int | None:
        value = self.number(name)
        return int(value) if value is not None and abs(value) < 1 << 31 else None

    def items(self, name: str | Private) -> list["Elements"]:
        return _items(self._find(name))

    def nested(self, *names: str | Private) -> "Elements":
        """The attributes in the first item of each of these sequences, side by side."""
        found: dict[int, Any] = {}
        for name in names:
            for item in self.items(name)[:1]:
                found.update(item._raw)
        return Elements(found)

    def _find(self, name: str | Private) -> Any:
        if isinstance(name, str):
            return self._raw.get(keyword_dict[name])
        if (name.group, name.creator) not in self._blocks:
            self._blocks[name.group, name.creator] = self._block(
                name.group << 16, name.creator.upper().encode()
            )
        block = self._blocks[name.group, name.creator]
        return None if block is None else self._raw.get(name.group << 16 | block << 8 | name.offset)

    def _block(self, group: int, creator: bytes) -> int | None:
        """Where the creator's attributes lie; the first block if a de-identifier removed the creators."""
        for block in range(0x10, 0x20):
            value = getattr(self._raw.get(group | block), "value", None)
            if isinstance(value, bytes) and value.strip(b" \0").upper() == creator:
                return block
        return None if group | 0x10 in self._raw else 0x10


class Reader:
    """Walks once through a Part 10 object, or a bare data set, as far as it is asked to and can."""

    def __init__(self, data: bytes) -> None:
        self._stream = BytesIO(data)
        self._stream.seek(132 if data[128:132] == b"DICM" else 0)
        self._size = len(data)
        self._implicit, self._little_endian = False, True
        self._raw: dict[int, Any] = {}
        self._next = (0, 0, 0)
        self.broken = False
        meta = self.until(0x00030000)
        self.transfer_syntax = meta.code("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
        # Gateways mislabel the VR encoding, so believe the first element: it either spells a VR or does not.
        self._implicit = not data[self._stream.tell() + 4 : self._stream.tell() + 6].isalpha()
        self._little_endian = self.transfer_syntax != uid.ExplicitVRBigEndian

    def until(self, end_tag: int) -> Elements:
        """Everything read so far, up to but without `end_tag`."""

        def reached(tag: int, vr: str | None, length: int) -> bool:
            self._next = (int(tag), self._stream.tell(), length)
            return self._next[0] >= end_tag

        try:
            elements = data_element_generator(self._stream, self._implicit, self._little_endian, reached)
            for element in islice(elements, MAX_ELEMENTS):
                self._raw[int(element.tag)] = element
        except Exception:  # damaged bytes surface as almost any error
            if self._next[0] == CHARACTER_SET and not self.broken:
                self._next = (0, 0, 0)
                return self.until(end_tag)
            self.broken = True
        return Elements(self._raw)

    def pixel_data(self) -> tuple[int, int] | None:
        """After `until(PIXEL_DATA)`: where the value starts, and how many of its bytes are there."""
        tag, offset, length = self._next
        return (offset, min(length, self._size - offset)) if tag == PIXEL_DATA and not self.broken else None


def _items(element: Any) -> list[Elements]:
    if element is None or not element.value:
        return []
    items = element.value
    if isinstance(items, bytes):
        try:
            items = convert_SQ(items, element.VR != "SQ", element.is_little_endian)
        except Exception:  # as above
            return []
    return [Elements({int(tag): value for tag, value in item.items()}) for item in items]


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub("", text).strip()[:MAX_TEXT]
