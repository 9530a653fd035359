"""The faults that the service must outlive. Each checks the outcome and returns its figures.

The tests run them small; benchmarks/faults.py runs them at full size. All expect one process per role.
"""

import os
import random
import re
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil
import pydicom
from safetensors.numpy import load_file, save_file
from sqlalchemy import select

import prostate_qc
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, SEGMENTER, bundle_version, write_manifest
from prostate_qc.store import jobs
from prostate_qc.store.tables import Assessment, Study
from tests.harness.exams import new_exam
from tests.harness.injected.sitecustomize import DOOMED_SLICES
from tests.harness.service import ROLES
from tests.harness.system import eventually

INJECTED = Path(__file__).with_name("injected")
WITH_INJECTED = os.pathsep.join(filter(None, [str(INJECTED), os.environ.get("PYTHONPATH")]))


def injection(folder):
    """The environment of a service that `poison` and `full_gpu` can act on."""
    (folder / "fault").write_text("")
    return {"PYTHONPATH": WITH_INJECTED, "INJECTED_FAULT": str(folder / "fault")}


def kills(service, count, seed=0):
    """SIGKILL random roles while a console sends exam after exam, repeating only the unacknowledged."""
    rng, exams, enough = random.Random(seed), [], threading.Event()

    def console():
        while not enough.wait(rng.uniform(0, 3) if exams else 0):
            exams.append(new_exam(service.folder))
            left = exams[-1].images
            while left := left[_acknowledged(service.send(left, check=False)) :]:
                time.sleep(0.3)

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(console)
        try:
            for _ in range(count):
                time.sleep(rng.uniform(0.1, 3))
                service.kill(role := rng.choice(ROLES))
                service.launch(role)
        finally:
            enough.set()
        began = time.monotonic()
        sending.result()
    service.wait_until_ready()
    for exam in exams:
        assert_assessed_once(service, exam)
    settled_s = time.monotonic() - began
    for exam in exams:
        _assert_kept(service, exam)
    images = sum(len(exam.images) for exam in exams)
    return {"kills": count, "exams": len(exams), "images kept": images, "s to finish all": settled_s}


def database_restart(service, postgres, down_s):
    """PostgreSQL crashes while an exam is being measured."""
    exam, sandbox = _caught_in(service, "inference")
    postgres.stop()
    try:
        sandbox.resume()
        late = new_exam(service.folder)
        assert "OutOfResources" in service.send(late.images, check=False).stdout
        assert service.readiness() == 503
        time.sleep(down_s)
    finally:
        postgres.start()
    began = time.monotonic()
    assert_assessed_once(service, exam)
    recovered_s = time.monotonic() - began
    service.send(late.images)
    assert_assessed_once(service, late)
    return {"s to recover": recovered_s}


def lost_replica(service):
    """One of two inference replicas dies in mid-job and never returns."""
    exam, _ = _caught_in(service, "inference")
    service.launch("inference", name="replica")
    service.kill("inference")
    began = time.monotonic()
    service.processes["inference"] = service.processes.pop("replica")
    assert_assessed_once(service, exam)
    return {"s to recover": time.monotonic() - began}


def upgrade(service):
    """Every role is replaced by other code with other models, with one job running and one waiting."""
    running, _ = _caught_in(service, "inference")
    service.send((waiting := new_exam(service.folder)).images)
    eventually(lambda: jobs.depths(service.store.engine)["inference"] >= 2)
    for role in ROLES:
        service.kill(role)
    release = service.folder / "next" / "prostate_qc"
    shutil.copytree(Path(prostate_qc.__file__).parent, release, dirs_exist_ok=True)
    queues = release / "store" / "jobs.py"  # the next release cannot run this one's jobs
    assert 'JOBS_VERSION = "' in queues.read_text()
    queues.write_text(queues.read_text().replace('JOBS_VERSION = "', 'JOBS_VERSION = "after-'))
    _nudge_weights(release / "bundle")
    service.extra_env["PYTHONPATH"] = f"{release.parent}:{service.extra_env.get('PYTHONPATH', '')}".rstrip(
        ":"
    )
    began = time.monotonic()
    service.start()
    versions = {assert_assessed_once(service, exam)["model_version"] for exam in (running, waiting)}
    assert versions == {bundle_version(release / "bundle")} != {bundle_version(DEFAULT_BUNDLE)}
    return {"s to recover": time.monotonic() - began}


def full_gpu(service):
    """Torch's out-of-memory error is injected: there need be no GPU."""
    _inject(service, "full_gpu")
    service.send((exam := new_exam(service.folder)).images)
    began = time.monotonic()
    assert_assessed_once(service, exam)
    _inject(service, "")
    assert "The GPU is out of memory" in service.log.read_text()
    return {"s to verdict, on the CPU": time.monotonic() - began}


def poisoned_gpu(service):
    """One CUDA error, injected, after which its process can measure nothing."""
    _inject(service, "poisoned_gpu")
    tries, began = service.log.read_text().count("Try failed"), time.monotonic()
    for _ in range(2):
        service.send((exam := new_exam(service.folder)).images)
        assert_assessed_once(service, exam)
    assert service.log.read_text().count("Try failed") - tries == 1
    return {"s to two verdicts": time.monotonic() - began}


def starved(service, role, for_s):
    """A job gets no core at all for longer than its deadline, as on a very busy host."""
    tries = service.log.read_text().count("Try failed")
    exam, sandbox = _caught_in(service, role)
    time.sleep(for_s)
    sandbox.resume()
    assert_assessed_once(service, exam)
    assert service.log.read_text().count("Try failed") == tries
    return {"s without a core": for_s}


def idle_peers(service, count):
    """Another host opens connections to the listener, and says nothing on them."""
    with ExitStack() as peers:
        for _ in range(count):
            peer = socket.create_connection(
                ("127.0.0.1", service.dicom_port), source_address=("127.0.0.2", 0)
            )
            peers.enter_context(peer)
        began = time.monotonic()
        service.send((exam := new_exam(service.folder)).images)
        assert_assessed_once(service, exam)
    return {"idle connections": count, "s to verdict": time.monotonic() - began}


def poison(service, fault, role):
    """An exam crashes or hangs a worker in native code, every time, until the fault is mended."""
    _inject(service, f"{fault} {role}")
    doomed, other = new_exam(service.folder, slices=DOOMED_SLICES), new_exam(service.folder)
    tries = service.log.read_text().count("Try failed")
    service.send(doomed.images)
    began = time.monotonic()
    eventually(lambda: _running(service, {"preprocess": "read_pair", "inference": "measure"}[role]))
    service.send(other.images)
    sent = time.monotonic()
    assert_assessed_once(service, other)
    other_s = time.monotonic() - sent
    failed = service.study_when(doomed.uid, lambda study: study["state"] == "failed", timeout_s=300)
    failed_s = time.monotonic() - began
    assert failed["recommendation"] is None
    assert {"crash": "crashed", "hang": "did not finish"}[fault] in failed["reasons"][0]["text"]
    assert service.log.read_text().count("Try failed") - tries == 2
    _inject(service, "")
    assert service.http.post(f"/api/v1/studies/{doomed.uid}/retry").status_code == 202
    assert_assessed_once(service, doomed)
    return {"s to failed": failed_s, "s to the next exam's verdict": other_s}


def crowd(service, consoles):
    exams = [new_exam(service.folder) for _ in range(consoles)]
    began = time.monotonic()
    with ThreadPoolExecutor(consoles) as pool:
        runs = list(pool.map(lambda n: service.send(exams[n].images, f"MR{n}"), range(consoles)))
    received_s = time.monotonic() - began
    assert [_acknowledged(run) for run in runs] == [len(exam.images) for exam in exams]
    for exam in exams:
        assert_assessed_once(service, exam)
    return {"consoles": consoles, "s to receive": received_s, "s to all verdicts": time.monotonic() - began}


def procession(service, count, under_way=3):
    """Exam after exam, a few at a time. Memory is the median of the second and of the last fifth."""
    exams, memory_mb = [], []
    began = time.monotonic()
    for number in range(count + under_way):
        if number >= under_way:
            assert_assessed_once(service, exam := exams[number - under_way])
            shutil.rmtree(exam.folder)
            memory_mb.append(sum(process.memory_info().rss for process in service.family()) / 2**20)
        if number < count:
            exams.append(new_exam(service.folder))
            assert _acknowledged(service.send(exams[-1].images)) == len(exams[-1].images)
    per_hour = 3600 * count / (time.monotonic() - began)
    fifth = max(count // 5, 1)
    early, late = median(memory_mb[fifth : 2 * fifth]), median(memory_mb[-fifth:])
    assert late < 1.1 * early, (early, late)
    return {"exams": count, "an hour": per_hour, "MB early": early, "MB late": late}


def _acknowledged(run):
    """How many objects storescu saw stored. It stops at the first that is not."""
    return len(re.findall(r"Received Store Response \(Success\)", run.stdout))


def assert_assessed_once(service, exam):
    def is_complete(study):
        is_whole = [series["slices"] for series in study["series"]] == [len(exam.t2)] * 2
        return is_whole and study["state"] in ("assessed", "failed")

    study = eventually(lambda: is_complete(found := service.study(exam.uid)) and found, timeout_s=600)
    assert [each["state"] for each in study["assessments"]] == ["assessed"], study
    assert study["assessments"][0]["displacement"]["local_p95_mm"] is not None, study
    with service.store.read() as session:
        current = select(Assessment.id).join(Study).filter_by(study_uid=exam.uid)
        current = session.scalars(current.where(Assessment.superseded_at.is_(None))).all()
    assert current == [study["assessments"][0]["id"]]
    return study["assessments"][0]


def _assert_kept(service, exam):
    def pixels(paths):
        return {image.SOPInstanceUID: image.PixelData for image in map(pydicom.dcmread, paths)}

    with service.store.read() as session:
        study = session.scalars(select(Study).filter_by(study_uid=exam.uid)).one()
    assert study.received == len(exam.images)
    assert pixels(service.store.files.folder(study.key).glob("*.dcm")) == pixels(exam.images)


def _running(service, job):
    return jobs.client(service.store.engine).list_workflows(status="PENDING", name=job)


def _caught_in(service, role):
    """A new exam whose job is running, and the frozen sandbox that holds it."""
    service.wait_until_ready()
    eventually(lambda: not any(jobs.depths(service.store.engine).values()))
    worker = psutil.Process(service.processes[role].pid)
    (sandbox,) = eventually(lambda: len(children := worker.children()) == 1 and children)
    sandbox.suspend()
    service.send((exam := new_exam(service.folder)).images)
    eventually(lambda: _running(service, [job.workflow for job in jobs.Job if job.queue == role]))
    return exam, sandbox


def _inject(service, fault):
    Path(service.extra_env["INJECTED_FAULT"]).write_text(fault)


def _nudge_weights(bundle):
    """Another model version that measures the same."""
    path = bundle / SEGMENTER
    save_file(load_file(path), path, metadata={"release": "next"})
    write_manifest(bundle, SEGMENTER)
