"""The API and the pages over a large database. Run `python -m benchmarks.polling` on an idle machine."""

import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.client import HTTPConnection

import numpy as np
import typer
from sqlalchemy import insert, select

from prostate_qc.simulation.phantom_exam import PhantomExam
from prostate_qc.store import scanners
from prostate_qc.store.columns import now
from prostate_qc.store.tables import Assessment, Study
from tests.harness.service import Service

SCANNERS = 8
APART = timedelta(minutes=20)


def measure(
    service: Service, studies: int = 100_000, clients: int = 50, seconds: int = 30
) -> dict[str, float]:
    """Seconds, by what was timed. This leaves `studies` rows in the service's database."""
    exam = PhantomExam()
    service.send(exam.t2() + exam.dwi(8), "MR0")
    assessment = service.study(exam.study_uid)["assessments"][0]["id"]
    _multiply(service, assessment, studies)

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
        "Trends page, 90 days": "/trends",
    }.items():
        figures[f"{name}, median"] = np.median([_time(connection, path) for _ in range(9)])
    return figures | {"Verdict published to waiting client, median": _wake_s(service, exam)}


def _multiply(service: Service, assessment_id: str, count: int) -> None:
    """Copies of a real study's rows, so that documents have their real size."""
    with service.store.write() as session:
        result = session.execute(select(Assessment.__table__).filter_by(id=assessment_id)).one()._asdict()
        study = session.execute(select(Study.__table__).filter_by(id=result["study_id"])).one()._asdict()
        del study["id"]
        for number in range(SCANNERS):
            scanners.note_contact(session, f"MR{number}")
    result |= {"has_pixels": False, "finding": None, "measurements": None, "embedding": None}
    for first in range(0, count, 2000):
        rows = [study | _identity(number) for number in range(first, min(first + 2000, count))]
        with service.store.write() as session:
            ids = session.scalars(insert(Study).returning(Study.id), rows).all()
            session.execute(
                insert(Assessment), [result | {"id": f"copy{id_}", "study_id": id_} for id_ in ids]
            )


def _identity(number: int) -> dict[str, object]:
    at = now() - (number + 1) * APART
    return {
        **dict.fromkeys(("key", "study_uid", "patient_id", "accession_number"), f"2.25.{number}"),
        **dict.fromkeys(("first_received_at", "last_received_at", "acquired_at", "changed_at"), at),
        "scanner": f"MR{number % SCANNERS}",
        "recommendation": "rescan" if number % 11 == 0 else "accept",
        "has_pixels": False,
        "due_at": None,
    }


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
