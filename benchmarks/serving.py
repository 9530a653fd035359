"""The running service: time to a verdict, throughput, a backlog, memory, and what users wait for."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
from sqlalchemy import func, select

from benchmarks import polling
from benchmarks.bench import Bench, Row, memory_mb, timed_s, verdict
from prostate_qc.results import StudyState
from prostate_qc.store.columns import now
from prostate_qc.store.tables import Study
from tests.harness.service import ROLES, Service

CONSOLES = 3


def latency(bench: Bench) -> Iterator[Row]:
    """The DWI follows once the T2 has its verdict: on a scanner, minutes later."""
    t2_s, dwi_s = _delays_s(bench, bench.size(20, 2))
    yield _delay_row("Last T2 image to its verdict", t2_s, 1.0)
    yield _delay_row("Last DWI image to the exam's verdict", dwi_s, 0.45)


def busy(bench: Bench) -> Iterator[Row]:
    """One other process spins on each core."""
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield _delay_row(
            "The same with every core busy with other work", _delays_s(bench, bench.size(10))[1], 2
        )
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def _delays_s(bench: Bench, exams: int) -> tuple[list[float], list[float]]:
    t2_s, dwi_s = [], []
    for _ in range(exams):
        exam = bench.real_exam()
        bench.service.send(exam.t2)
        study = bench.service.study(exam.uid, until="t2")
        assert study["t2_checks"][0]["recommendation"], study
        t2_s.append((now() - datetime.fromisoformat(study["last_received_at"])).total_seconds())
        bench.service.send(exam.dwi)
        dwi_s.append(verdict(bench.service, exam).delay_s)
    return t2_s, dwi_s


def _delay_row(measure: str, delays_s: list[float], target_s: float) -> Row:
    median_s, p95_s = np.percentile(delays_s, [50, 95])
    ours = f"median {median_s:.2f} s, 95th percentile {p95_s:.2f} s"
    return Row(f"{measure}, {len(delays_s)} exams", ours, target=f"{target_s:g} s", met=median_s <= target_s)


def load(bench: Bench) -> Iterator[Row]:
    service, exams = bench.service, [bench.real_exam() for _ in range(bench.size(21, CONSOLES))]

    def console(number: int) -> None:
        for exam in exams[number::CONSOLES]:
            service.send(exam.images, f"MR{number}")
            verdict(service, exam)

    with memory_mb(service.family()) as samples, ThreadPoolExecutor(CONSOLES) as pool:
        per_hour = 3600 * len(exams) / timed_s(lambda: list(pool.map(console, range(CONSOLES))))
    measure = f"Sustained load, {len(exams)} exams from {CONSOLES} consoles"
    yield Row(measure, f"{per_hour:,.0f} an hour", target="6,000", met=per_hour >= 6000)
    peak_mb = max(samples)
    yield Row(
        "Peak memory of `serve` meanwhile", f"{peak_mb:,.0f} MB", target="1,200 MB", met=peak_mb <= 1200
    )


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
            has_target = "Grad-CAM" not in name
            ours = f"{1000 * taken_s:.0f} ms"
            yield Row(name, ours, target="200 ms", met=taken_s <= 0.2) if has_target else Row(name, ours)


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
