"""Stored pixel values, native or compressed."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder

from prostate_qc.dicom.header import Pixels
from prostate_qc.errors import UnusableImage

_START_OF_FRAME = (0xC3, 0xF7)  # lossless JPEG, and JPEG-LS
_START_OF_SCAN = 0xDA
_APPLICATION = range(0xE0, 0xF0)


def stored_frames(data: bytes, pixels: Pixels, indices: Sequence[int]) -> Iterator[NDArray[np.integer]]:
    """The frames at `indices` of the object `data`, as (rows, columns), before any rescaling."""
    syntax = uid.UID(pixels.transfer_syntax)
    try:
        yield from (_decoded if syntax.is_encapsulated else _native)(data, pixels, indices)
    except Exception as error:  # each decoder has errors of its own
        raise UnusableImage("unreadable_image", f"An image's pixels ({syntax.name}) are damaged.") from error


def _native(data: bytes, pixels: Pixels, indices: Sequence[int]) -> Iterator[NDArray[np.integer]]:
    order = ">" if pixels.transfer_syntax == uid.ExplicitVRBigEndian else "<"
    dtype = f"{order}{'i' if pixels.signed else 'u'}{pixels.bits_allocated // 8}"
    shape = (pixels.count, pixels.rows, pixels.columns)
    frames = np.frombuffer(data, dtype, shape[0] * shape[1] * shape[2], pixels.offset).reshape(shape)
    unused = pixels.bits_allocated - pixels.bits_stored
    for index in indices:
        yield frames[index] << unused >> unused if unused else frames[index]


def _decoded(data: bytes, pixels: Pixels, indices: Sequence[int]) -> Iterator[NDArray[np.integer]]:
    streams = list(generate_frames(data[pixels.offset :], number_of_frames=pixels.count))
    decoder, plugin = get_decoder(pixels.transfer_syntax), _plugin(pixels.transfer_syntax)
    layout: dict[str, Any] = {
        "rows": pixels.rows,
        "columns": pixels.columns,
        "number_of_frames": 1,
        "samples_per_pixel": 1,
        "bits_allocated": pixels.bits_allocated,
        "bits_stored": pixels.bits_stored,
        "pixel_representation": int(pixels.signed),
        "photometric_interpretation": "MONOCHROME2",
    }
    for index in indices:
        stream = streams[index]
        if pixels.transfer_syntax != uid.RLELossless:
            size, stream = _vetted(stream)
            # A decoder allocates what its stream asks for, whatever the header that passed the limits said.
            if size != (pixels.rows, pixels.columns):
                raise ValueError("the compressed frame is not of the stated size")
        yield decoder.as_array(encapsulate([stream]), decoding_plugin=plugin, **layout)[0]


def _plugin(syntax: str) -> str:
    """GDCM aborts the process on some damaged streams, so it decodes only what nothing else can."""
    if syntax in uid.JPEG2000TransferSyntaxes:
        return "pylibjpeg"
    if syntax in uid.JPEGLSTransferSyntaxes:
        return "pyjpegls"
    return "pydicom" if syntax == uid.RLELossless else "gdcm"


def _vetted(stream: bytes) -> tuple[tuple[int, ...], bytes]:
    """The rows and columns that a stream states, and the stream without the notes of applications."""
    if not stream.startswith(b"\xff\xd8"):  # JPEG 2000, which has them in its SIZ segment
        right, bottom, left, top = struct.unpack_from(">4I", stream, stream.index(b"\xff\x4f\xff\x51") + 8)
        return (bottom - top, right - left), stream
    size: tuple[int, ...] = ()
    kept, at, marker = [stream[:2]], 2, 0
    while marker != _START_OF_SCAN:  # GDCM aborts on what this loop keeps from it
        lead, marker, length = struct.unpack_from(">BBH", stream, at)
        if lead != 0xFF or marker < 0xC0 or 0xD0 <= marker <= 0xD9:
            raise ValueError("no marker where a segment should start")
        if marker in _START_OF_FRAME:
            precision, rows, columns, components = struct.unpack_from(">BHHB", stream, at + 4)
            if size or components != 1 or not 2 <= precision <= 16:
                raise ValueError("not one greyscale frame")
            size = rows, columns
        start, at = at, at + (1 if marker == 0xFF else 2 + length)
        if marker not in _APPLICATION:
            kept.append(stream[start:at])
    return size, b"".join([*kept, stream[at:]])
