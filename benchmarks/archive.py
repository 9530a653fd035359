"""`assess --out` on an archive: its pace beside MRQy's, and its memory as the archive grows."""

import os
import shutil
import subprocess
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
from pydicom import dcmread

from benchmarks.bench import Bench, Row, timed_s
from prostate_qc.cores import usable_cores
from prostate_qc.simulation.phantom_exam import PhantomExam
from tests.harness import series as make
from tests.harness.exams import STUDY_UID, encoded
from tests.harness.system import PROSTATE_QC

TARGET_S, TIMES_FASTER = 0.5, 2
MRQY_EXAMS = 4  # it takes seconds for each, and they are all the same
MOST_GROWTH = 1.1
WHOLE_EVERY = 100  # of the exams in `archive_memory`; the others are small, so that 2,000 take a minute


def archive(bench: Bench) -> Iterator[Row]:
    """We start cold and read all 164 files of each exam. MRQy gets the T2 and the DWI, on all cores."""
    source, count = bench.folder / "archive", bench.size(48, 2)
    files = sorted(bench.real_folder.glob("*/*"))
    uid = dcmread(files[0], stop_before_pixels=True).StudyInstanceUID
    for number in range(count):
        for file in files:
            copy = source / str(number) / file.relative_to(bench.real_folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(_renumbered(file.read_bytes(), uid, number))

    command = [PROSTATE_QC, "assess", source, "--out", bench.folder / "archive-out"]
    ours_s = timed_s(lambda: subprocess.run(command, capture_output=True, check=True)) / count
    measure, target = f"`assess --out`, each of {count} real exams", f"{TARGET_S} s, {TIMES_FASTER} × faster"
    if python := os.environ.get("MRQY_PYTHON"):
        exams = sorted(source.iterdir())[:MRQY_EXAMS]
        peer_s = _mrqy_s(python, exams, bench.folder / "mrqy") / len(exams)
        is_met = ours_s <= min(TARGET_S, peer_s / TIMES_FASTER)
        yield Row(measure, f"{ours_s:.2f} s, {peer_s / ours_s:.1f} ×", f"MRQy {peer_s:.2f} s", target, is_met)
    else:
        yield Row(measure, f"{ours_s:.2f} s", "MRQY_PYTHON is not set", target, ours_s <= TARGET_S)
    shutil.rmtree(source)


def archive_memory(bench: Bench) -> Iterator[Row]:
    """The peak resident sizes of the command and of its largest worker, for one zip."""
    phantom = PhantomExam(study_uid=STUDY_UID)
    whole = list(map(encoded, phantom.t2() + phantom.dwi()))
    small = list(map(encoded, make.dwi(exam=replace(make.EXAM, study_uid=STUDY_UID))))
    peaks = {}
    for count in (bench.size(200, 2), bench.size(2000, 20)):
        with zipfile.ZipFile(source := bench.folder / f"{count}.zip", "w") as export:
            for number in range(count):
                for index, data in enumerate(small if number % WHOLE_EVERY else whole):
                    export.writestr(f"{number}/{index}", _renumbered(data, STUDY_UID, number))
        peaks[count] = _peaks_mb([PROSTATE_QC, "assess", source, "--out", source.with_suffix(""), "--json"])
    few, many = map(sum, peaks.values())
    ours = "; ".join(
        f"{count:,}: {own:.0f} MB, a worker {worker:.0f} MB" for count, (own, worker) in peaks.items()
    )
    yield Row("Peak memory of `assess --out`, by exams", ours, target="flat", met=many <= MOST_GROWTH * few)


def _renumbered(data: bytes, study_uid: str, number: int) -> bytes:
    return data.replace(study_uid.encode(), f"{study_uid[:-6]}{number:06}".encode())


def _mrqy_s(python: str, exams: list[Path], out: Path) -> float:
    runs, cores = [], min(usable_cores(), len(exams))
    for core in range(cores):
        series = [folder for exam in exams[core::cores] for folder in exam.glob("0[46]-*")]
        command = [python, "-I", Path(__file__).with_name("mrqy_series.py"), out / str(core), *series]
        runs.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    printed = [run.communicate()[0] for run in runs]
    assert not any(run.returncode for run in runs), "MRQy failed"
    return max(float(text.split()[-1]) for text in printed)


def _peaks_mb(command: list[object]) -> tuple[float, float]:
    run = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    own = worker = 0
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            own = max(own, run.memory_info().rss)
            worker = max([worker, *(child.memory_info().rss for child in run.children())])
        time.sleep(0.05)
    assert run.returncode == 0
    return own / 2**20, worker / 2**20
