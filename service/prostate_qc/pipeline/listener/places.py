"""Who may hold a connection. Every limit falls on the peer that holds the most, so none shuts out another."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from prostate_qc.dicom.limits import MAX_OBJECT_BYTES, OUT_OF_RESOURCES, Refused
from prostate_qc.pipeline.listener.connection import Connection

# Each connection takes three descriptors, and together they must stay below select's limit of 1024.
MAX_ASSOCIATIONS = 100
MAX_UNANNOUNCED = 100
MAX_PER_PEER = 25  # routers open up to about ten
MAX_PEER_SPOOL_BYTES = 2 * MAX_OBJECT_BYTES
# How long an association must have been silent to lose its place to a newcomer.
UNUSED_SILENCE_S = 1.0
USED_SILENCE_S = 5.0


@dataclass(eq=False)
class Place:
    """One connection. It has a `calling_ae` once it is an association, and `is_used` once it has sent."""

    host: str
    hang_up: Callable[[], None]
    connection: Connection | None = None
    calling_ae: str | None = None
    is_used: bool = False
    opened_at: float = field(default_factory=time.monotonic)

    @property
    def peer(self) -> tuple[str | None, str]:
        return self.calling_ae, self.host

    @property
    def silent_s(self) -> float:
        return time.monotonic() - (self.connection.heard_at if self.connection else self.opened_at)

    @property
    def is_idle(self) -> bool:
        return self.silent_s > (USED_SILENCE_S if self.is_used else UNUSED_SILENCE_S)


class Places:
    """The open connections of one listener."""

    def __init__(self) -> None:
        self._held: list[Place] = []
        self._lock = threading.Lock()

    @contextmanager
    def taken(self, place: Place) -> Iterator[None]:
        """Hold a place for a new connection. Those that have not yet said who they are give way to it."""
        with self._lock:
            if (
                len(unannounced := [each for each in self._held if each.calling_ae is None])
                >= MAX_UNANNOUNCED
            ):
                self._evict(unannounced)
            self._held.append(place)
        try:
            yield
        finally:
            with self._lock:
                self._held = [each for each in self._held if each is not place]

    def admit(self, place: Place, calling_ae: str) -> bool:
        """Count a connection as an association, if there is room or an idle one can make room."""
        with self._lock:
            associations = [each for each in self._held if each.calling_ae is not None]
            own = [each for each in associations if each.peer == (calling_ae, place.host)]
            for rivals, limit in [(own, MAX_PER_PEER), (associations, MAX_ASSOCIATIONS)]:
                if len(rivals) >= limit:
                    if not (idle := [each for each in rivals if each.is_idle]):
                        return False
                    self._evict(idle)
                    break
            place.calling_ae = calling_ae
            return True

    def leave(self, place: Place) -> None:
        """Free an association's place as soon as it is released, while its socket is still closing."""
        with self._lock:
            place.calling_ae = None

    def check_spool(self, place: Place) -> None:
        """Refuse a peer more room for unfinished objects once it has its share."""
        own = [each.connection for each in self._held if each.peer == place.peer]
        if sum(connection.bytes_on_disk for connection in own if connection) > MAX_PEER_SPOOL_BYTES:
            text = f"Unfinished objects exceed {MAX_PEER_SPOOL_BYTES >> 20} MB. Send fewer at once."
            raise Refused(OUT_OF_RESOURCES, "too_much_at_once", text)

    def _evict(self, candidates: Sequence[Place]) -> None:
        hosts, peers = Counter(each.host for each in candidates), Counter(each.peer for each in candidates)
        evicted = max(candidates, key=lambda each: (hosts[each.host], peers[each.peer], each.silent_s))
        self._held = [each for each in self._held if each is not evicted]
        evicted.hang_up()
