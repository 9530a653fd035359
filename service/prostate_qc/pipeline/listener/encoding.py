"""The two small data sets that the listener writes for every object, packed by hand.

Through pydicom they take a sixth of the time to receive an image. The tests compare both with pynetdicom's.
"""

import struct
from typing import Any

from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID, evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import P_DATA

C_STORE_RSP = 0x8001
NO_DATA_SET = 0x0101
LAST_COMMAND_FRAGMENT = b"\x03"


def as_file(event: evt.Event) -> bytes:
    """The received object as a DICOM file (PS3.10, 7.1)."""
    request: Any = event.request
    uids = {
        0x0002: request.AffectedSOPClassUID,
        0x0003: request.AffectedSOPInstanceUID,
        0x0010: event.context.transfer_syntax,
        0x0012: PYNETDICOM_IMPLEMENTATION_UID,
    }
    meta = struct.pack("<HH2s2xI2B", 2, 0x0001, b"OB", 2, 0, 1)
    for element, value in zip(uids, map(_padded, uids.values()), strict=True):
        meta += struct.pack("<HH2sH", 2, element, b"UI", len(value)) + value
    start = struct.pack("<128x4sHH2sHI", b"DICM", 2, 0x0000, b"UL", 4, len(meta))
    return b"".join([start, meta, request.DataSet.getbuffer()])


def stored_response(response: C_STORE, context_id: int) -> P_DATA:
    """A C-STORE response that reports success (PS3.7, 9.3.1.2)."""
    values = {
        0x0002: _padded(response.AffectedSOPClassUID),
        0x0100: struct.pack("<H", C_STORE_RSP),
        0x0120: struct.pack("<H", response.MessageIDBeingRespondedTo),
        0x0800: struct.pack("<H", NO_DATA_SET),
        0x0900: struct.pack("<H", 0),
        0x1000: _padded(response.AffectedSOPInstanceUID),
    }
    command = b"".join(
        struct.pack("<HHI", 0, element, len(value)) + value for element, value in values.items()
    )
    length = struct.pack("<HHII", 0, 0x0000, 4, len(command))
    data = P_DATA()
    data.presentation_data_value_list.append((context_id, LAST_COMMAND_FRAGMENT + length + command))
    return data


def _padded(uid: object) -> bytes:
    value = str(uid).encode("latin-1", "replace")
    return value + b"\0" * (len(value) % 2)
