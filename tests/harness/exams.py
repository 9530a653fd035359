"""Many exams for the price of one: copies of a drawn phantom, each with a study and a patient of its own."""

from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from uuid import uuid4

from prostate_qc.simulation.phantom_exam import PhantomExam

STUDY_UID = "2.25." + "1" * 31
PATIENT_ID = "X" * 32


@dataclass(frozen=True)
class ExamFiles:
    uid: str
    patient_id: str
    folder: Path
    t2: list[Path]
    dwi: list[Path]

    @property
    def images(self):
        return self.t2 + self.dwi


def encoded(dataset):
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


@cache
def _drawn(warp_mm, slices, t2_fault, dwi_fault):
    exam = PhantomExam(study_uid=STUDY_UID, patient_id=PATIENT_ID, slices=slices)
    t2, dwi = exam.t2(fault=t2_fault), exam.dwi(warp_mm, b_values=(50, 800), fault=dwi_fault)
    return [list(map(encoded, series)) for series in (t2, dwi)]


def new_exam(parent, warp_mm=0, *, slices=22, uid=None, patient_id=None, t2_fault=None, dwi_fault=None):
    """The DWI is b=50 and then b=800, each in slice order. A fault, by name, ruins its series."""
    uid = uid or f"2.25.{10**30 + uuid4().int % 10**30}"
    patient_id = patient_id or uuid4().hex
    folder = Path(parent, uuid4().hex)
    folder.mkdir(parents=True)
    series = []
    for name, images in zip(("t2", "dwi"), _drawn(warp_mm, slices, t2_fault, dwi_fault), strict=True):
        series.append([folder / f"{name}-{number:03}.dcm" for number in range(len(images))])
        for path, data in zip(series[-1], images, strict=True):
            path.write_bytes(
                data.replace(STUDY_UID.encode(), uid.encode()).replace(
                    PATIENT_ID.encode(), patient_id.encode()
                )
            )
    return ExamFiles(uid, patient_id, folder, *series)
