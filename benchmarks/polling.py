"""The API and the pages over a large database. Run `python -m benchmarks.polling` on an idle machine."""

import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np
import typer

from benchmarks.large_site import SCANNERS, multiply
from prostate_qc.simulation.phantom_exam import PhantomExam
from prostate_qc.store.columns import now
from prostate_qc.store.tables import Assessment
from tests.harness.service import Service


def measure(
    service: Service, studies: int = 100_000, clients: int = 50, seconds: int = 30
) -> dict[str, float]:
    """Seconds, by what was timed. This leaves `studies` rows in the service's database."""
    exam = PhantomExam()
    service.send(exam.t2() + exam.dwi(8), "MR0")
    assessment = service.study(exam.study_uid)["assessments"][0]["id"]
    multiply(service.store, exam.study_uid, studies)

    with ThreadPoolExecutor(clients) as pool:
        polled = [
            row
            for rows in pool.map(lambda seed: _poll(service, seed, studies, seconds), range(clients))
            for row in rows
        ]
    figures = {
        f"{kind} request, 95th percentile": np.percentile([s for each, s in polled if each == kind], 95)
        for kind in ("Study", "List")
    }
    connection, pictures = _connect(service), f"/api/v1/assessments/{assessment}"
    figures["Grad-CAM, first request"] = _time(connection, f"{pictures}/grad-cam.png")
    for name, path in {
        "Overlay": f"{pictures}/overlay.png",
        "Study view's outlines": f"{pictures}/slices",
        "Study view's T2": f"{pictures}/layers/t2.png",
        f"Board of {SCANNERS} scanners": "/board?utc_offset_min=0",
        "List page": "/studies",
        "Search that finds one study": f"/studies?search=25.{studies - 1}",
        "Search that finds all": "/studies?search=2.25",
        "List by a fault, sorted by a figure": "/studies?fault=dwi_noise&sort=warp",
        "List sorted by a figure": "/studies?sort=warp",
        "Commissioning report": "/api/v1/scanners/MR1/commissioning",
        "Metrics": "/metrics",
        "Trends page, 90 days": "/trends",
    }.items():
        figures[f"{name}, median"] = np.median([_time(connection, path) for _ in range(9)])
    return figures | {"Verdict published to waiting client, median": _wake_s(service, exam)}


def _poll(service: Service, seed: int, studies: int, seconds: int) -> list[tuple[str, float]]:
    """One request a second, a study and a list by turns."""
    rng, connection, timings = random.Random(seed), _connect(service), []
    start = time.monotonic() + rng.random()
    for tick in range(seconds):
        time.sleep(max(start + tick - time.monotonic(), 0))
        name, scanner = f"2.25.{rng.randrange(studies)}", f"scanner=MR{rng.randrange(SCANNERS)}"
        query = rng.choice(["", scanner, f"{scanner}&recommendation=rescan", f"patient_id={name}"])
        kind, path = ("Study", f"/{name}") if (tick + seed) % 2 else ("List", f"?{query}")
        timings.append((kind, _time(connection, f"/api/v1/studies{path}")))
    return timings


def _wake_s(service: Service, exam: PhantomExam) -> float:
    delays = []
    for repeat in range(1, 6):
        service.send(exam.dwi(repeat=repeat), "MR0")
        latest = service.study(exam.study_uid)["assessments"][-1]["id"]
        answered_at = now()
        with service.store.read() as session:
            delays.append((answered_at - session.get_one(Assessment, latest).published_at).total_seconds())
    return float(np.median(delays))


def _connect(service: Service) -> HTTPConnection:
    """The standard library's client, which takes the least of the cores that it shares with the service."""
    return HTTPConnection("127.0.0.1", service.settings["http_port"])


def _time(connection: HTTPConnection, path: str) -> float:
    started = time.perf_counter()
    connection.request("GET", path, headers={"Authorization": f"Bearer {Service.token}"})
    response = connection.getresponse()
    body = response.read()
    assert response.status == 200, body
    return time.perf_counter() - started


def main(studies: int = 100_000, clients: int = 50, seconds: int = 30) -> None:
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service:
        for name, taken_s in measure(service, studies, clients, seconds).items():
            print(f"{name:<48}{1000 * taken_s:8.1f} ms")


if __name__ == "__main__":
    typer.run(main)
