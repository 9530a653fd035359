"""The patients whom a bundle is measured on, and whether they are truly held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from prostate_qc.errors import ProstateQCError
from prostate_qc.evaluation.warp.trials import gland_in
from prostate_qc.imaging.files import read_volume
from prostate_qc.imaging.pair import prepare_t2
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.models import Models
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.real_exams import each_t2
from prostate_qc.training.cases import evaluated, read_cases, read_unmasked
from prostate_qc.training.patients import Learned


@dataclass(frozen=True)
class Subjects:
    """`standing` is a sentence that says how far the networks knew these patients."""

    anatomies: list[Anatomy]
    standing: str

    @classmethod
    def choose(
        cls, lists: Sequence[Path], exams: Path | None, fold: int | None, models: Models, learned: Learned
    ) -> Self:
        """Take a fold's patients, or else all that the networks never saw, or else those that there are.

        A T2 without a mask, from a list or from `exams`, is outlined by the bundle's own segmenter.
        """
        cases = [
            case for path in lists for case in evaluated(read_cases(path), fold) if case.contrast == "t2"
        ]
        if fold is not None:
            learned.require_unseen({case.patient for case in cases})
        anatomies = [case.anatomy() for case in cases if case.patient not in learned]
        for patient, t2 in _unmasked(lists, exams) if fold is None else ():
            is_new = patient not in learned and all(each.patient != patient for each in anatomies)
            if is_new and (gland := gland_in(models, t2)):
                anatomies.append(Anatomy.of(patient, t2, gland, is_t2=True))
        if not (anatomies or cases):
            raise ProstateQCError(f"The fold {fold} holds no patient with a T2.")
        return cls(anatomies or [case.anatomy() for case in cases], standing(bool(anatomies), learned))


def standing(is_unseen: bool, learned: Learned) -> str:
    """Say whether patients are held out."""
    if not is_unseen:
        return "trained on, so not held out"
    return "held out" if learned.complete else "perhaps trained on: the bundle has no full record"


def _unmasked(lists: Sequence[Path], exams: Path | None) -> Iterator[tuple[str, Volume]]:
    for path in lists:
        yield from ((patient, prepare_t2(read_volume(image))) for patient, image in read_unmasked(path))
    if exams:
        yield from each_t2(exams)
