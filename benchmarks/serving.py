"""The running service: time to a verdict, throughput, a backlog, memory, and what users wait for."""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sqlalchemy import func, select

from benchmarks import polling
from benchmarks.bench import Bench, Row, memory_mb, timed_s, verdict
from prostate_qc.results import StudyState
from prostate_qc.store.tables import Study
from tests.harness.service import ROLES, Service

T2_HEAD_START_S = 0.8  # minutes on a scanner; this is enough for the T2 to be segmented
CONSOLES = 3


def latency(bench: Bench) -> Iterator[Row]:
    delays_s = []
    for _ in range(bench.size(20, 2)):
        exam = bench.real_exam()
        bench.service.send(exam.t2)
        time.sleep(T2_HEAD_START_S)
        bench.service.send(exam.dwi)
        delays_s.append(verdict(bench.service, exam).delay_s)
    median_s, p95_s = np.percentile(delays_s, [50, 95])
    yield Row(
        f"Last DWI image to verdict, {len(delays_s)} exams",
        f"median {median_s:.2f} s, 95th percentile {p95_s:.2f} s",
        target="1.0 s, 1.5 s",
        met=median_s <= 1 and p95_s <= 1.5,
    )


def load(bench: Bench) -> Iterator[Row]:
    service, exams = bench.service, [bench.real_exam() for _ in range(bench.size(21, CONSOLES))]

    def console(number: int) -> None:
        for exam in exams[number::CONSOLES]:
            service.send(exam.images, f"MR{number}")
            verdict(service, exam)

    with memory_mb(service.family()) as samples, ThreadPoolExecutor(CONSOLES) as pool:
        per_hour = 3600 * len(exams) / timed_s(lambda: list(pool.map(console, range(CONSOLES))))
    measure = f"Sustained load, {len(exams)} exams from {CONSOLES} consoles"
    yield Row(measure, f"{per_hour:,.0f} an hour", target="1,800", met=per_hour >= 1800)
    peak_mb = max(samples)
    yield Row("Peak memory of `serve` meanwhile", f"{peak_mb:,.0f} MB", target="2 GB", met=peak_mb <= 2048)


def idle(bench: Bench) -> Iterator[Row]:
    processes, seconds = bench.service.family(), bench.size(10, 2)

    def cpu_s() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    time.sleep(2)
    before_s = cpu_s()
    time.sleep(seconds)
    share = (cpu_s() - before_s) / seconds
    yield Row("CPU of `serve` when idle", f"{share:.1%} of a core", target="3%", met=share <= 0.03)


def prototypes(bench: Bench) -> Iterator[Row]:
    """The labels are arbitrary: only the time counts."""
    service = bench.service

    def assessed() -> list[str]:
        studies = service.http.get("/api/v1/studies", params={"limit": 10}).json()
        return [each["id"] for study in studies for each in study["assessments"]]

    for _ in range(10 - len(assessed())):
        service.send((exam := bench.real_exam()).images)
        verdict(service, exam)
    for number, name in enumerate(assessed()):
        label = {"label": ("acceptable", "severe")[number % 2]}
        service.http.put(f"/api/v1/assessments/{name}/labels/distortion", json=label).raise_for_status()
    taken_s = timed_s(lambda: service.http.post("/api/v1/adaptations", json={}).raise_for_status())
    yield Row("Building and reviewing a prototype set of 10 scans", f"{1000 * taken_s:.0f} ms")


def requests(bench: Bench) -> Iterator[Row]:
    studies, clients = bench.size(100_000, 200), bench.size(50, 4)
    for name, taken_s in polling.measure(bench.service, studies, clients, bench.size(15, 2)).items():
        if "95th" in name:
            measure = f"{name}, {studies:,} studies, {clients} clients"
            yield Row(measure, f"{1000 * taken_s:.1f} ms", target="25 ms", met=taken_s <= 0.025)
        else:
            yield Row(name, f"{1000 * taken_s:.0f} ms")


def backlog(bench: Bench) -> Iterator[Row]:
    """One scanner sends while no worker runs; they start, and it sends one exam more."""
    workers = ("preprocess", "inference")
    with Service(bench.folder / "backlog", roles=ROLES) as service:
        for role in workers:
            service.kill(role)
        for _ in range(bench.size(105, 8)):
            service.send((exam := bench.real_exam()).images)
            shutil.rmtree(exam.folder)
        newest = bench.real_exam()
        for role in workers:
            service.launch(role)
        service.wait_until_ready()
        service.send(newest.images)
        with service.store.read() as session:
            waiting = session.scalar(select(func.count()).where(Study.state != StudyState.ASSESSED)) - 1
        delay_s = verdict(service, newest).delay_s
        for role in workers:
            service.kill(role)
    yield Row(
        f"Newest exam behind a backlog of {waiting}", f"{delay_s:.2f} s", target="5 s", met=delay_s <= 5
    )
