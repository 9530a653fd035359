"""How time and memory grow with the size of an exam."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.uid import generate_uid

from benchmarks.bench import Bench, Row, memory_mb, timed_s, verdict
from prostate_qc.assess.study import Circumstances, study_document
from prostate_qc.dicom.mr_writer import save
from prostate_qc.dicom.parse import read_header
from prostate_qc.plan.attempts import plan_study
from prostate_qc.simulation.phantom_exam import PhantomExam
from tests.harness.exams import ExamFiles, encoded
from tests.harness.series import dwi, t2

DRAWN_MATRIX = 256


def tenfold(bench: Bench) -> Iterator[Row]:
    """Each image of the real exam ten times over, as averages: every one is read and combined."""
    for times in (1, bench.size(10, 2)):
        exam = bench.real_exam()
        for path in exam.images:
            image = dcmread(path)
            for copy in range(1, times):
                image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = generate_uid()
                image.save_as(path.with_suffix(f".{copy}"))
        yield _through_the_service(bench, exam, f"Real exam × {times}, {76 * times} images")


def large(bench: Bench) -> Iterator[Row]:
    """The phantom is drawn at 256 × 256 and enlarged, which costs the service the same."""
    matrix, slices = bench.size(1024, 512), bench.size(60, 20)
    phantom, folder = PhantomExam(slices=slices, slice_mm=90 / slices), bench.folder / "large"
    series = [
        phantom.t2(matrix=DRAWN_MATRIX),
        phantom.dwi(b_values=(0, 50, 400, 800, 1400), matrix=DRAWN_MATRIX),
    ]
    t2, dwi = ([_enlarged(image, matrix // DRAWN_MATRIX, folder) for image in images] for images in series)
    exam = ExamFiles(phantom.study_uid, phantom.patient_id, folder, t2, dwi)
    yield _through_the_service(bench, exam, f"Phantom of {matrix} × {matrix} × {slices}, five b-values")


def planning(bench: Bench) -> Iterator[Row]:
    """Half the series are T2s and half DWIs, so that every pairing has to be weighed."""

    def plan_s(count: int) -> float:
        series = [(t2 if number % 2 else dwi)(number) for number in range(1, count + 1)]
        headers = [read_header(encoded(image)) for images in series for image in images]

        def plan_and_write() -> None:
            study_document(plan_study(headers), {}, Circumstances())

        return timed_s(plan_and_write, bench.size(5))

    few_s, many_s = plan_s(20), plan_s(bench.size(200, 40))
    ours = f"{1000 * many_s:.0f} ms against {1000 * few_s:.0f} ms, {many_s / few_s:.1f} ×"
    yield Row("Planning, 200 series against 20", ours, target="12 ×", met=many_s <= 12 * few_s)


def _enlarged(image: Dataset, factor: int, folder: Path) -> Path:
    pixel_mm = float(image.PixelSpacing[0]) / factor
    corner_mm = np.array(image.ImagePositionPatient) - np.array([1, 1, 0]) * pixel_mm * (factor - 1) / 2
    image.ImagePositionPatient = [f"{mm:.6f}" for mm in corner_mm]
    image.PixelSpacing = [f"{pixel_mm:.8f}"] * 2
    image.set_pixel_data(image.pixel_array.repeat(factor, 0).repeat(factor, 1), "MONOCHROME2", 16)
    (path,) = save([image], folder)
    image.clear()
    return path


def _through_the_service(bench: Bench, exam: ExamFiles, measure: str) -> Row:
    service, paths = bench.service, sorted(exam.folder.iterdir())
    with memory_mb(service.family()) as samples:
        receiving_s = timed_s(lambda: service.send(paths))
        delay_s = verdict(service, exam).delay_s
    memory = f"memory {samples[0]:,.0f} to {max(samples):,.0f} MB"
    return Row(measure, f"received in {receiving_s:.1f} s, verdict {delay_s:.1f} s later, {memory}")
