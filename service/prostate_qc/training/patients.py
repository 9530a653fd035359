"""Which patients a network has learned from, so that none of them is ever called held out.

A bundle's `patients.json` lists them under the checksum of the weights. So the record follows the weights
wherever they are copied, and never describes others that took their name.
"""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from prostate_qc.errors import ProstateQCError
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, VERSION_DIGITS, bundle_file
from prostate_qc.results import Value

PATIENTS = "patients.json"


class Learned(Value):
    """It is not `complete` if the weights, or those that they went on from, have no record."""

    model: str = ""
    patients: tuple[str, ...] = ()
    complete: bool = False

    def __contains__(self, patient: str) -> bool:
        return patient in self.patients or pseudonym(patient) in self.patients

    @classmethod
    def of(cls, weights: Path) -> "Learned":
        """Look a file of weights up in its own folder's record, and then in the built-in bundle's."""
        return (_read(DEFAULT_BUNDLE) | _read(weights.parent)).get(_key(weights), cls())

    @classmethod
    def by(cls, bundle: Path, *names: str) -> Self:
        """Join the records of some of a bundle's networks."""
        records = [Learned.of(bundle_file(bundle, name)) for name in names]
        patients = tuple(sorted({patient for record in records for patient in record.patients}))
        return cls(patients=patients, complete=all(record.complete for record in records))

    def require_unseen(self, patients: Collection[str]) -> None:
        """Refuse to take patients as held out if the networks learned from any of them."""
        if seen := sorted(patient for patient in patients if patient in self):
            raise ProstateQCError(
                f"The bundle was trained on {len(seen)} of these {len(patients)} patients, "
                f"such as {seen[0]}, so they are not held out. Leave out --fold to measure on "
                "those that it never saw."
            )


_RECORDS = TypeAdapter(dict[str, Learned])


def pseudonym(patient_id: str) -> str:
    """Stand in for an ID from a DICOM header, which should not be readable in a bundle."""
    return "sha256:" + hashlib.sha256(patient_id.encode()).hexdigest()[:16]


def record_patients(weights: Path, patients: Iterable[str], before: Learned | None = None) -> None:
    """Record who new weights learned from. `before` is the record of the weights that they went on from."""
    before = before or Learned(complete=True)
    learned = Learned(
        model=weights.name, patients=tuple(sorted({*patients, *before.patients})), complete=before.complete
    )
    kept = {key: each for key, each in _read(weights.parent).items() if each.model != weights.name}
    (weights.parent / PATIENTS).write_bytes(
        _RECORDS.dump_json(kept | {_key(weights): learned}, indent=1) + b"\n"
    )


def _key(weights: Path) -> str:
    return hashlib.sha256(weights.read_bytes()).hexdigest()[:VERSION_DIGITS]


def _read(folder: Path) -> dict[str, Learned]:
    path = folder / PATIENTS
    try:
        return _RECORDS.validate_json(path.read_bytes()) if path.exists() else {}
    except ValidationError as error:
        raise ProstateQCError(
            f"{path} is damaged: restore it, or delete it to do without the record."
        ) from error
