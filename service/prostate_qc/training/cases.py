"""The CSV of images and gland masks that the networks learn from, split by patient."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.files import read_volume
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.spreadsheets.reading import read_table

FOLDS = 4


@dataclass(frozen=True)
class Case:
    patient: str
    image: Path
    mask: Path
    contrast: str
    true_scale: bool
    drawn_by_people: bool

    @property
    def b_value(self) -> float | None:
        """The b-value of a contrast such as `b800`."""
        found = re.fullmatch(r"b ?=? ?(\d+)", self.contrast)
        return float(found[1]) if found else None

    def anatomy(self) -> Anatomy:
        """Read the image and its mask for the simulator."""
        mask = read_volume(self.mask)
        if not mask.voxels.any():
            raise ProstateQCError(f"The mask {self.mask} is empty.")
        image = read_volume(self.image)
        return Anatomy.of(self.patient, image, mask, is_t2=self.contrast == "t2", true_scale=self.true_scale)


def read_cases(path: Path) -> list[Case]:
    """Read the rows that have a mask. `contrast`, `geometry` and `mask_drawn_by` are optional."""
    cases = [
        Case(
            patient=row.text("patient"),
            image=row.path("image"),
            mask=row.path("mask"),
            contrast=(row.optional("contrast") or "t2").lower(),
            true_scale=(row.optional("geometry") or "").lower() != "nominal",
            drawn_by_people=(row.optional("mask_drawn_by") or "human").lower() == "human",
        )
        for row in read_table(path, required=["image", "mask", "patient"])
        if row.optional("mask")
    ]
    if not any(case.contrast == "t2" for case in cases):
        raise ProstateQCError(f"{path} lists no T2 image with a mask.")
    return cases


def read_unmasked(path: Path) -> list[tuple[str, Path]]:
    """Read the patient and the image of each T2 that has no mask."""
    return [
        (row.text("patient"), row.path("image"))
        for row in read_table(path, required=["image", "mask", "patient"])
        if not row.optional("mask") and (row.optional("contrast") or "t2").lower() == "t2"
    ]


def held_out(cases: Sequence[Case], fold: int | None) -> Collection[str]:
    """Name every `FOLDS`-th patient from `fold` on, and all who have a real DWI: they are the real test."""
    if fold is None:
        return set()
    with_dwi = {case.patient for case in cases if case.contrast != "t2"}
    return with_dwi | set(sorted({case.patient for case in cases} - with_dwi)[fold::FOLDS])


def split(cases: Sequence[Case], fold: int | None) -> tuple[list[Case], list[Case]]:
    """Give the cases to train on, and those held out. With no fold, all are trained on."""
    unseen = held_out(cases, fold)
    return [case for case in cases if case.patient not in unseen], [
        case for case in cases if case.patient in unseen
    ]


def evaluated(cases: Sequence[Case], fold: int | None) -> list[Case]:
    """Give the cases that a fold holds out; with no fold, all."""
    return list(cases) if fold is None else split(cases, fold)[1]
