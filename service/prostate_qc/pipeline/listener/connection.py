"""A pynetdicom connection that answers at once, idles without work and holds bounded memory.

As shipped, its two threads each look for work every millisecond, it reads 4 kB at a time, and it buffers
whatever length a peer announces. It has no hooks for these, so `Connection` replaces five of its methods on
one association; pyproject.toml holds pynetdicom to the major version that they are written for.
"""

import select
import socket
import ssl
import threading
from contextlib import suppress
from typing import Any

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE

from prostate_qc.dicom.limits import MAX_OBJECT_BYTES
from prostate_qc.pipeline.listener.encoding import stored_response

MAX_PDU_BYTES = 1 << 20
MAX_COMMAND_BYTES = 1 << 16
TIMER_CHECK_S = 0.25


class Connection:
    def __init__(self, association: Association) -> None:
        self._association: Any = association
        dul: Any = association.dul
        dimse: Any = association.dimse
        self._socket: socket.socket = dul.socket.socket
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket.settimeout(association.network_timeout)
        self._nudged, self._nudge = socket.socketpair()
        self._readable = select.poll()
        self._readable.register(self._socket, select.POLLIN)
        self._readable.register(self._nudged, select.POLLIN)
        self._delivered = threading.Event()
        self._was_too_large = False

        self._look_for_pdu, dul._is_transport_event = dul._is_transport_event, self._wait_for_pdu
        self._queue_pdu, dul.send_pdu = dul.send_pdu, self._send_pdu
        self._look_for_message, dimse.get_msg = dimse.get_msg, self._wait_for_message
        self._encode_and_send, dimse.send_msg = dimse.send_msg, self._send_message
        dul.socket.recv = self._receive
        dul._run_loop_delay = 0
        association.bind(evt.EVT_FSM_TRANSITION, self._after_step)

    def take_overflow(self) -> bool:
        """Whether the object just received was too large, and so was dropped as it came."""
        was_too_large, self._was_too_large = self._was_too_large, False
        return was_too_large

    def close(self) -> None:
        self._nudge.close()
        self._nudged.close()

    def _wait_for_pdu(self) -> bool:
        dul = self._association.dul
        is_buffered = isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()
        if dul.event_queue.empty() and not is_buffered and dul.state_machine.current_state != "Sta13":
            with suppress(OSError):
                if self._nudged.fileno() in dict(self._readable.poll(1000 * TIMER_CHECK_S)):
                    self._nudged.recv(4096)
        return self._look_for_pdu()

    def _send_pdu(self, primitive: object) -> None:
        self._queue_pdu(primitive)
        with suppress(OSError):
            self._nudge.send(b".")

    def _send_message(self, primitive: object, context_id: int) -> None:
        if isinstance(primitive, C_STORE) and primitive.Status == 0:
            self._send_pdu(stored_response(primitive, context_id))
        else:
            self._encode_and_send(primitive, context_id)

    def _wait_for_message(self, block: bool = False) -> object:
        if not self._has_delivery():
            self._delivered.wait(TIMER_CHECK_S)
        self._delivered.clear()
        return self._look_for_message(block)

    def _has_delivery(self) -> bool:
        return not (self._association.dimse.msg_queue.empty() and self._association.dul.to_user_queue.empty())

    def _receive(self, count: int) -> memoryview:
        if count > (MAX_OBJECT_BYTES if self._association.is_established else MAX_PDU_BYTES):
            raise OSError("The peer announced a PDU beyond every limit.")
        buffer = bytearray()
        while len(buffer) < count:
            if not (chunk := self._socket.recv(min(count - len(buffer), MAX_PDU_BYTES))):
                break
            buffer += chunk
        return memoryview(buffer)

    def _after_step(self, _: evt.Event) -> None:
        if (message := self._association.dimse.message) is not None:
            if message.data_set.tell() > MAX_OBJECT_BYTES or self._was_too_large:
                self._was_too_large = True
                message.data_set.seek(0)
                message.data_set.truncate()
            if message.encoded_command_set.tell() > MAX_COMMAND_BYTES:
                self._association.dul.event_queue.put("Evt19")  # an invalid PDU, which aborts
        if self._has_delivery():
            self._delivered.set()
