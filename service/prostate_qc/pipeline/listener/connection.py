"""A pynetdicom connection that answers at once, idles without work and holds bounded memory.

As shipped, its two threads each look for work every millisecond, it reads 4 kB at a time, it buffers whatever
a peer sends, and it accepts any transfer syntax or none. It has no hooks for these, so `Connection` replaces
some of its methods on one association. pyproject.toml pins its minor version, and a test watches the names.
"""

import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import DIMSEMessage

from prostate_qc.pipeline.listener.spool import START_BYTES, Spool

MAX_PDU_BYTES = 1 << 20
MAX_COMMAND_BYTES = 1 << 16
PDV_HEADER_BYTES = 6
TIMER_CHECK_S = 0.25
REQUEST_TIMEOUT_S = 10  # from connecting to asking for an association
STALL_TIMEOUT_S = 60  # of silence inside an object
SYNTAXES_NOT_SUPPORTED = 0x04  # a presentation context's result (PS3.8, 9.3.3.2)


class Connection:
    """One peer's socket. `on_idle` is called a few times a second, by the thread that serves its requests."""

    def __init__(
        self, association: Association, new_spool: Callable[[], Spool], on_idle: Callable[[], None]
    ) -> None:
        self._association: Any = association
        self._new_spool, self._on_idle = new_spool, on_idle
        dul: Any = association.dul
        dimse: Any = association.dimse
        self._socket: socket.socket = dul.socket.socket
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket.settimeout(REQUEST_TIMEOUT_S)
        self._nudged, self._nudge = socket.socketpair()
        self._readable = select.poll()
        self._readable.register(self._socket, select.POLLIN)
        self._readable.register(self._nudged, select.POLLIN)
        self._delivered = threading.Event()
        self._pdu = bytearray()  # the last one begun, if it is unfinished
        self.heard_at = time.monotonic()

        self._look_for_pdu, dul._is_transport_event = dul._is_transport_event, self._wait_for_pdu
        self._queue_pdu, dul.send_pdu = dul.send_pdu, self._send_pdu
        self._look_for_message, dimse.get_msg = dimse.get_msg, self._wait_for_message
        self._decode_data, dimse.receive_primitive = dimse.receive_primitive, self._receive_data
        dul.socket.recv = self._receive
        dul._run_loop_delay = 0
        association.bind(evt.EVT_ESTABLISHED, lambda _: self._socket.settimeout(STALL_TIMEOUT_S))
        association.bind(evt.EVT_FSM_TRANSITION, self._after_step)
        association.bind(evt.EVT_CONN_CLOSE, self._after_close)

    @property
    def unfinished(self) -> bytes | None:
        """The first bytes of the object that is half received, as far as they have come."""
        if message := self._association.dimse.message:
            return message.data_set.start or bytes(self._pdu[PDV_HEADER_BYTES:START_BYTES])
        return b"" if self._pdu else None

    @property
    def bytes_on_disk(self) -> int:
        """Of the object that is being received."""
        message = self._association.dimse.message
        return message.data_set.bytes_on_disk if message else 0

    def refuse_contexts(self, context_ids: Collection[int]) -> None:
        """Have these contexts refused for their transfer syntaxes, so that the peer uses others."""
        association = self._association
        accept = association.acse.send_accept

        def accept_the_rest() -> None:
            for context_id in association._accepted_cx.keys() & context_ids:
                context = association._accepted_cx.pop(context_id)
                context.result = SYNTAXES_NOT_SUPPORTED
                association._rejected_cx.append(context)
            accept()

        association.acse.send_accept = accept_the_rest

    def hang_up(self) -> None:
        """End the connection, from any thread."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, which is not thread-safe

    def close(self) -> None:
        """Free what is left once the association's threads have ended."""
        self._socket.close()
        self._nudge.close()
        self._nudged.close()
        if message := self._association.dimse.message:
            message.data_set.discard()

    def _wait_for_pdu(self) -> bool:
        dul = self._association.dul
        if self._association.dimse.msg_queue.qsize() > 1 and self._association.is_established:
            time.sleep(0.005)  # the peer sends without waiting for answers, so let it wait for the socket
            return False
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

    def _wait_for_message(self, block: bool = False) -> object:
        if not self._has_delivery() and not self._delivered.wait(TIMER_CHECK_S):
            self._on_idle()
        self._delivered.clear()
        return self._look_for_message(block)

    def _has_delivery(self) -> bool:
        return not (self._association.dimse.msg_queue.empty() and self._association.dul.to_user_queue.empty())

    def _receive(self, count: int) -> memoryview:
        if count > 2 * MAX_PDU_BYTES:  # some senders are a few bytes out
            raise OSError("The peer announced a PDU far beyond the agreed length.")
        buffer = bytearray()
        if count > PDV_HEADER_BYTES:
            self._pdu = buffer
        while len(buffer) < count:
            if not (chunk := self._socket.recv(count - len(buffer))):
                return memoryview(buffer)
            buffer += chunk
            self.heard_at = time.monotonic()
        self._pdu = bytearray()
        return memoryview(buffer)

    def _receive_data(self, primitive: object) -> None:
        dimse = self._association.dimse
        if dimse.message is None:
            message = DIMSEMessage()
            message.data_set = self._new_spool()
            dimse.message = message
        self._decode_data(primitive)
        if dimse.message and dimse.message.encoded_command_set.tell() > MAX_COMMAND_BYTES:
            self._association.dul.event_queue.put("Evt19")  # an invalid PDU, which aborts

    def _after_step(self, _: evt.Event) -> None:
        if self._has_delivery():
            self._delivered.set()

    def _after_close(self, _: evt.Event) -> None:
        if self._association.requestor.primitive is None:  # or its thread goes on waiting for the request
            self._association.dul.to_user_queue.put(None)
