"""Socket options that spare each image the 40 ms of a delayed TCP acknowledgement."""

import socket
from contextlib import suppress

from pynetdicom import evt
from pynetdicom.events import Event, EventHandlerType


def _no_delay(event: Event) -> None:
    _switch_on(event, socket.TCP_NODELAY)


def _quick_ack(event: Event) -> None:
    """Linux alone has the option, and forgets it again as data flows."""
    if hasattr(socket, "TCP_QUICKACK"):
        _switch_on(event, socket.TCP_QUICKACK)


def _switch_on(event: Event, option: int) -> None:
    transport = event.assoc.dul.socket
    if transport and transport.socket:
        with suppress(OSError):  # the peer has just hung up
            transport.socket.setsockopt(socket.IPPROTO_TCP, option, 1)


FAST_SOCKET: list[EventHandlerType] = [
    (evt.EVT_CONN_OPEN, _no_delay),
    (evt.EVT_DATA_SENT, _quick_ack),
    (evt.EVT_DATA_RECV, _quick_ack),
]
