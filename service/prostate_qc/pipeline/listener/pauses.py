"""When to plan a study. Nothing marks the end of a series, so the listener watches for pauses."""

import threading
import time
from dataclasses import dataclass

from prostate_qc.pipeline.runtime.chores import in_background, surviving
from prostate_qc.store.database import Store
from prostate_qc.store.intake import note_pause
from prostate_qc.store.jobs import request_plan

SHORTEST_PAUSE_S = 0.08
LONGEST_PAUSE_S = 1.0
FIRST_PROGRESS_S = 1.0


@dataclass
class _Stream:
    """One study's run of objects. A pause is three of its usual gaps."""

    began: float
    latest: float
    progress_at: float
    gap_s: float = 0.0
    is_released: bool = False

    @property
    def pause_at(self) -> float:
        pause_s = min(max(3 * self.gap_s, SHORTEST_PAUSE_S), LONGEST_PAUSE_S)
        return self.latest + (0 if self.is_released else pause_s)


class Pauses:
    """Only prompts: a study that is forgotten here, in a crash, is planned at its `due_at`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._streams: dict[int, _Stream] = {}
        self._changed = threading.Condition()
        in_background(self._watch)

    def arrived(self, study_id: int, took_s: float) -> None:
        """Note an object. `took_s` is how long it was under way, the best guess at the next gap."""
        at = time.monotonic()
        with self._changed:
            if (stream := self._streams.get(study_id)) is None:
                self._streams[study_id] = _Stream(at, at, at + FIRST_PROGRESS_S, gap_s=min(took_s, 0.1))
                self._changed.notify()
            else:
                stream.gap_s = max(at - stream.latest, 0.8 * stream.gap_s)
                stream.latest, stream.is_released = at, False

    def released(self, study_id: int) -> None:
        """Note that the sender has closed its association, which is as good as a pause."""
        with self._changed:
            if stream := self._streams.get(study_id):
                stream.is_released = True
                self._changed.notify()

    def _watch(self) -> None:
        while True:
            study_id, still_since = self._next()
            with surviving("request a plan"), self._store.write() as session:
                if still_since is not None:
                    note_pause(session, study_id, time.monotonic() - still_since)
                request_plan(session, study_id)

    def _next(self) -> tuple[int, float | None]:
        """Wait for a study to plan. With it comes the time of its latest object, if it has paused."""
        with self._changed:
            while True:
                at = time.monotonic()
                for study_id, stream in self._streams.items():
                    if stream.pause_at <= at:
                        return study_id, self._streams.pop(study_id).latest
                    if stream.progress_at <= at:
                        stream.progress_at = at + max(FIRST_PROGRESS_S, (at - stream.began) / 4)
                        return study_id, None
                moments = [min(stream.pause_at, stream.progress_at) for stream in self._streams.values()]
                self._changed.wait(min(moments) - at if moments else None)
