"""The assessment without a server: warm beside its peers, from a cold start, and on a GPU."""

import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import SimpleITK as sitk

from benchmarks.bench import Bench, Row, timed_s
from prostate_qc.assess.examiner import Examination, Examiner
from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.dicom.load import load_diffusion, load_volume
from prostate_qc.plan.attempts import plan_study
from prostate_qc.settings import Settings
from tests.harness.system import PROSTATE_QC


def warm(bench: Bench) -> Iterator[Row]:
    """From the DICOM files to the recommendation. The peers are spared the reading, and judge nothing."""
    files, examiner = bench.real_exam().images, Examiner(Settings(device="cpu"))

    def assess() -> Examination:
        folder = read_folder(files)
        return examiner.attempt(plan_study(folder.studies[0]).attempts[0], folder.read)

    examination = assess()
    ours_s = timed_s(assess, bench.size(5))
    measure = "All computing for one exam, warm"
    if not (find_spec("taps") and find_spec("itk") and find_spec("ants")):
        yield Row(measure, f"{ours_s:.2f} s", "not installed", "2 × faster")
        return
    taps_s, ants_s = _peers_s(bench, examination)
    ratio = (sum(taps_s) + ants_s) / ours_s
    peers = f"TAPS {taps_s[0]:.1f} s (T2) + {taps_s[1]:.1f} s (DWI), ANTs SyN {ants_s:.1f} s"
    yield Row(measure, f"{ours_s:.2f} s, {ratio:.0f} ×", peers, "2 × faster", ratio >= 2)


def _peers_s(bench: Bench, ours: Examination) -> tuple[list[float], float]:
    import taps

    from benchmarks.peer_accuracy import ants_field

    folder = read_folder(bench.real_exam().images)
    (attempt,) = plan_study(folder.studies[0]).attempts
    volumes = [
        load_volume(attempt.t2.stack, folder.read),
        load_diffusion(attempt.images, folder.read).acquired[50],
    ]
    taps_s = []
    for volume in volumes:
        sitk.WriteImage(volume.to_itk(), path := bench.folder / "volume.nii")
        taps_s.append(timed_s(lambda: taps.segment(path, bench.folder / "mask.nii", None, "cpu", exact=True)))

    def register() -> None:
        ants_field(ours.pair, ours.maps.t2_gland)

    return taps_s, timed_s(register)


def cold(bench: Bench) -> Iterator[Row]:
    for measure, arguments, target_s in [
        ("`assess` on a whole real exam, cold", ["assess", bench.real_folder, "--json"], 2.5),
        ("`--help`", ["--help"], 0.3),
    ]:
        command = [PROSTATE_QC, *arguments]
        taken_s = timed_s(lambda: subprocess.run(command, capture_output=True, check=True), bench.size(3))  # noqa: B023
        yield Row(measure, f"{taken_s:.2f} s", target=f"{target_s} s", met=taken_s <= target_s)


def together(bench: Bench) -> Iterator[Row]:
    """Two `assess` runs, each on a folder of its own with several real exams."""
    commands = []
    for run in range(2):
        folder = bench.folder / f"run-{run}"
        folder.mkdir()
        for _ in range(bench.size(10)):
            shutil.move(bench.real_exam().folder, folder)
        commands.append([PROSTATE_QC, "assess", folder, "--json"])

    def assess(at_once: int) -> None:
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(partial(subprocess.run, capture_output=True, check=True), commands))

    in_turn_s, at_once_s = timed_s(partial(assess, 1)), timed_s(partial(assess, 2))
    ours = f"{at_once_s:.1f} s against {in_turn_s:.1f} s, {at_once_s / in_turn_s:.2f} ×"
    yield Row(
        "Two `assess` runs at once, against in turn", ours, target="1.05 ×", met=at_once_s <= 1.05 * in_turn_s
    )


def gpu(bench: Bench) -> Iterator[Row]:
    import torch

    measure, target = "Inference for one exam on a GPU", "50 ms on an H100, and the CPU's recommendations"
    if not torch.cuda.is_available():
        yield Row(measure, "skipped: no GPU", target=target)
        return
    cpu, cuda = (Examiner(Settings(device=device)) for device in ("cpu", "cuda"))
    folder = read_folder(files_under(bench.data / "exams"))
    attempts = [each for plan in map(plan_study, folder.studies) for each in plan.attempts if each.t2]
    results = [(cpu.attempt(each, folder.read), cuda.attempt(each, folder.read)) for each in attempts]
    same = sum(first.verdict.recommendation == second.verdict.recommendation for first, second in results)
    pair, models = results[0][1].pair, cuda.models
    taken_s = timed_s(lambda: models.measure(pair, models.find_gland(pair.t2)), bench.size(20))
    ours = f"{1000 * taken_s:.0f} ms on {torch.cuda.get_device_name()}, {same} of {len(results)} the same"
    yield Row(measure, ours, target=target, met=taken_s <= 0.05 and same == len(results))
