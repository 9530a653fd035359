"""Receiving 76 real images from DCMTK's storescu, beside other receivers."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from benchmarks.bench import Bench, Row, timed_s, verdict
from tests.harness.exams import ExamFiles
from tests.harness.system import eventually, free_port, is_listening, require


def receiving(bench: Bench) -> Iterator[Row]:
    service = bench.service
    for no_delay in (False, True):
        environment = {name: value for name, value in os.environ.items() if name != "TCP_NODELAY"}
        environment |= {"TCP_NODELAY": "1"} if no_delay else {}
        ours_s = _sending_s(bench, service.dicom_port, environment, 3, lambda exam: verdict(service, exam))
        peers_s = {}
        for name in ("Orthanc", "DCMTK storescp", "pynetdicom storescp"):
            with _peer(name, Path(mkdtemp(dir=bench.folder)), environment) as port:
                peers_s[name] = _sending_s(bench, port, environment, 3 if no_delay else 1)
        peers = ", ".join(f"{name} {taken_s:.2f} s" for name, taken_s in peers_s.items())
        if no_delay:
            measure = "The same with TCP_NODELAY at both ends (only Orthanc and ours sync to disk)"
            yield Row(
                measure, f"{ours_s:.2f} s", peers, "no slower than Orthanc", ours_s <= peers_s["Orthanc"]
            )
        else:
            ratio = min(peers_s.values()) / ours_s
            measure = "Receiving 76 images from unconfigured storescu"
            yield Row(measure, f"{ours_s:.2f} s, {ratio:.1f} ×", peers, "10 × the fastest", ratio >= 10)


def _sending_s(
    bench: Bench,
    port: int,
    environment: dict[str, str],
    runs: int,
    settle: Callable[[ExamFiles], object] = id,
) -> float:
    taken = []
    for _ in range(bench.size(runs)):
        exam = bench.real_exam()
        os.sync()
        command = [require("storescu"), "-aec", "PROSTATE_QC", "127.0.0.1", str(port), *exam.images]
        taken.append(timed_s(lambda: subprocess.run(command, env=environment, check=True)))  # noqa: B023
        settle(exam)
    return median(taken)


@contextmanager
def _peer(name: str, folder: Path, environment: dict[str, str]) -> Iterator[int]:
    """As installed, but for its port and folder."""
    port = free_port()
    if name == "Orthanc":
        (folder / "orthanc.json").write_text(json.dumps({"DicomPort": port, "HttpServerEnabled": False}))
        command = [require("Orthanc"), "orthanc.json"]
    elif name == "DCMTK storescp":
        command = [require("storescp"), str(port)]
    else:
        command = [sys.executable, "-m", "pynetdicom", "storescp", "--bind-address", "127.0.0.1", str(port)]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: is_listening(port))
            yield port
        finally:
            process.kill()
