"""Where the series of one study disagree about whose they are."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from prostate_qc.dicom.header import Header
from prostate_qc.results import Note

if TYPE_CHECKING:
    from prostate_qc.dicom.series import Series

MOST_NAMED = 4


def plain_name(name: str) -> str:
    """Strip a person's name of letter case, and of the padding that DICOM allows round its parts."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    groups = ["^".join(" ".join(part.split()) for part in group.split("^")) for group in folded.split("=")]
    return re.sub(r"\^+(?==|$)", "", "=".join(groups)).rstrip("=")


def conflicts(study: Iterable["Series"]) -> list[Note]:
    """Name each detail that the series state differently. One that a series leaves empty is no conflict."""
    study = list(study)
    details: dict[str, tuple[str, Callable[[Header], str]]] = {
        "name_conflict": ("patient names", lambda header: header.patient_name),
        "accession_conflict": ("accession numbers", lambda header: header.accession_number),
    }
    notes = []
    for code, (label, stated) in details.items():
        if len(found := _variants(study, stated)) > 1:
            listed = "; ".join(
                f"{value} ({', '.join(names[:MOST_NAMED])})" for value, names in found[:MOST_NAMED]
            )
            notes.append(Note(code=code, text=f"The series carry different {label}: {listed}."))
    return notes


def is_unconfirmed(scanned: Iterable["Series"], confirmed: Collection[str]) -> bool:
    """Tell whether the series carry several names that staff have not said are one patient's."""
    names = {plain_name(name) for name, _ in _variants(scanned, lambda header: header.patient_name)}
    return len(names) > 1 and not names.issubset(confirmed)


def _variants(study: Iterable["Series"], stated: Callable[[Header], str]) -> list[tuple[str, list[str]]]:
    """List each value of a detail as it was first spelt, with the series that carry it."""
    spelt: dict[str, str] = {}
    carriers: dict[str, dict[str, None]] = defaultdict(dict)
    for series in study:
        images = (each.header for stack in series.stacks.values() for each in stack.slices)
        for value in dict.fromkeys(map(stated, [series.header, *images])):
            if plain := plain_name(value):
                spelt.setdefault(plain, value)
                carriers[plain][series.name] = None
    return [(value, list(carriers[plain])) for plain, value in spelt.items()]
