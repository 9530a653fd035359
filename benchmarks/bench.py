"""What the rows share: scratch space, exams to send, a running service and ways to measure."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from statistics import median
from uuid import uuid4

import psutil
from pydicom import dcmread

from prostate_qc.store.columns import now
from tests.harness.exams import ExamFiles
from tests.harness.service import Service


@dataclass(frozen=True)
class Row:
    """`met` is None where there is no target, or nothing to hold against it."""

    measure: str
    ours: str
    peers: str = ""
    target: str = ""
    met: bool | None = None


@dataclass
class Bench:
    """With `quick`, everything runs at a token size: a check of the benchmark, not a measurement."""

    folder: Path
    data: Path
    quick: bool
    cleanup: ExitStack = field(default_factory=ExitStack)

    def size(self, full: int, quick: int = 1) -> int:
        return quick if self.quick else full

    @property
    def real_folder(self) -> Path:
        return self.data / "exams" / "ProstateX-0000"

    @cached_property
    def service(self) -> Service:
        """One `serve` with default settings, already past its first exam."""
        service = self.cleanup.enter_context(Service(self.folder / "service"))
        service.send((exam := self.real_exam()).images)
        verdict(service, exam)
        return service

    def real_exam(self) -> ExamFiles:
        """A copy of the real T2 (19 images) and DWI (57 images) under a new study UID."""
        sources = [sorted(self.real_folder.glob(f"{number}-*/*")) for number in ("04", "06")]
        first = dcmread(sources[0][0], stop_before_pixels=True)
        old = first.StudyInstanceUID
        new = old[:-20] + str(10**19 + uuid4().int % 10**19)
        folder = self.folder / uuid4().hex
        folder.mkdir()
        copies = [[folder / f"{path.parent.name}-{path.name}" for path in series] for series in sources]
        for source, copy in zip(sources[0] + sources[1], copies[0] + copies[1], strict=True):
            copy.write_bytes(source.read_bytes().replace(old.encode(), new.encode()))
        return ExamFiles(new, first.PatientID, folder, *copies)


@dataclass(frozen=True)
class Verdict:
    assessment_id: str
    delay_s: float


def verdict(service: Service, exam: ExamFiles) -> Verdict:
    """Wait for it over REST. The delay runs from the storing of the last image, before it is answered."""
    study = service.study(exam.uid)
    answered_at = now()
    assert study["state"] == "assessed" and study["assessments"][0]["displacement"]["local_p95_mm"], study
    last_image_at = datetime.fromisoformat(study["last_received_at"])
    return Verdict(study["assessments"][0]["id"], (answered_at - last_image_at).total_seconds())


def timed_s(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time."""
    taken = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        taken.append(time.perf_counter() - started)
    return median(taken)


@contextmanager
def memory_mb(processes: list[psutil.Process]) -> Iterator[list[float]]:
    """Samples, five a second, of the processes' summed resident memory; shared pages count in each."""
    samples: list[float] = []
    done = threading.Event()

    def watch() -> None:
        while not samples or not done.wait(0.2):
            with suppress(psutil.NoSuchProcess):
                samples.append(sum(process.memory_info().rss for process in processes) / 2**20)
            processes[:] = [process for process in processes if process.is_running()]

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
