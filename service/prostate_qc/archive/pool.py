"""Worker processes, one for each core. A crash costs one exam, and all that passes is lines of JSON.

Nothing heavy is imported here, so that the first worker loads torch while its parent still reads.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar

import psutil

from prostate_qc.cores import usable_cores
from prostate_qc.errors import ProstateQCError

Tag = TypeVar("Tag")
Message = dict[str, Any]

WORKER_BYTES = 1 << 30  # a worker with its models and a large exam
MOST_THREADS = 8  # on one exam, whose volumes are too small to keep more busy
_ENVIRONMENT = {
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_NUM_THREADS": "1",
    # Left to itself, glibc returns each large array's pages at once and has the next one's zeroed anew.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
}


@dataclass(frozen=True)
class Answer:
    """A worker's last word on a job. `death` says how it ended, if that was before it had finished."""

    message: Message | None
    death: str | None = None


class _Worker:
    """It says `ready` once, and then for each job perhaps a `draft`, and a `result` or a `fatal` error."""

    def __init__(self, heard: "SimpleQueue[tuple[_Worker, Message | None]]") -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "prostate_qc.archive.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_ENVIRONMENT | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        self.is_ready = False
        self.draft: Message | None = None
        threading.Thread(target=self._listen, args=[heard], daemon=True).start()

    def send(self, job: Message) -> None:
        assert self.process.stdin
        self.draft = None
        with suppress(BrokenPipeError):  # its end is heard of in turn
            self.process.stdin.write(json.dumps(job).encode() + b"\n")
            self.process.stdin.flush()

    def stop(self) -> str:
        """End the process, and say how it ended."""
        assert self.process.stdin
        self.process.kill()
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        code = self.process.wait()
        return signal.strsignal(-code) or "" if code < 0 else f"exit status {code}"

    def _listen(self, heard: "SimpleQueue[tuple[_Worker, Message | None]]") -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    heard.put((self, json.loads(line)))
        self.process.wait()
        heard.put((self, None))


class Pool:
    """Starts one worker at once, and more as they are needed, up to `size`."""

    def __init__(self, size: int | None = None) -> None:
        fitting = psutil.virtual_memory().available // WORKER_BYTES
        self.size = size or max(1, min(usable_cores(), fitting))
        self._heard: SimpleQueue[tuple[_Worker, Message | None]] = SimpleQueue()
        self._workers: list[_Worker] = []
        self.grow(1)

    def grow(self, count: int) -> None:
        """Start workers until there are `count`, or `size`."""
        while len(self._workers) < min(count, self.size):
            self._workers.append(_Worker(self._heard))

    def answers(self, jobs: Iterable[tuple[Tag, Message]], count: int) -> Iterator[tuple[Tag, Answer]]:
        """Have `count` jobs done, and give the answer to each as it comes. Few jobs share out the cores."""
        waiting, busy = iter(jobs), dict[_Worker, Tag]()
        threads = max(1, min(self.size, usable_cores(), MOST_THREADS) // max(count, 1))

        def hand_out() -> None:
            self.grow(count)
            for worker in self._workers:
                if worker not in busy and (job := next(waiting, None)):
                    busy[worker] = job[0]
                    worker.send(job[1] | {"threads": threads})

        hand_out()
        while busy:
            worker, message = self._heard.get()
            if (answer := self._hear(worker, message)) and worker in busy:
                tag, count = busy.pop(worker), count - 1
                hand_out()
                yield tag, answer

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def _hear(self, worker: _Worker, message: Message | None) -> Answer | None:
        match message:
            case {"result": result}:
                return Answer(result)
            case {"draft": draft}:
                worker.draft = draft
            case {"ready": _}:
                worker.is_ready = True
            case {"fatal": text}:
                raise ProstateQCError(text)
            case None:
                self._workers.remove(worker)
                death = worker.stop()
                if not worker.is_ready:
                    raise ProstateQCError(
                        f"A worker process ended as it started ({death}). Short of memory? Lower --workers."
                    )
                return Answer(worker.draft, death)
        return None
