"""A table of graded scans, with one row for each reader or for each scan, as cases for an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

from prostate_qc.errors import ProstateQCError
from prostate_qc.site.grading.consensus import majority
from prostate_qc.site.tasks import DISTORTION_TASK
from prostate_qc.spreadsheets.reading import Row, keyword

PATIENT_COLUMNS = ("patient", "patient_id", "study_instance_uid")


@dataclass(frozen=True)
class GradedCase:
    row: Row
    patient: str
    is_severe: bool


def graded_cases(rows: Sequence[Row]) -> tuple[list[GradedCase], int]:
    """Find each scan's consensus on distortion, and count the scans whose readers are tied.

    Rows of different readers are of one scan if they share a `dwi_series_uid` or an `assessment_id`.
    """
    by_scan: dict[object, list[Row]] = {}
    for row in rows:
        if keyword(row.optional("task") or DISTORTION_TASK.name) == DISTORTION_TASK.name:
            scan = row.optional("dwi_series_uid") or row.optional("assessment_id")
            by_scan.setdefault((_patient(row), scan) if scan else row.place, []).append(row)
    if not by_scan:
        raise ProstateQCError(f"{rows[0].source.name} has no grades for the task {DISTORTION_TASK.name}.")
    cases = []
    for first, *others in by_scan.values():
        label = majority(_class_in(row, "label") for row in (first, *others))
        if label is None and first.optional("consensus"):
            label = _class_in(first, "consensus")
        if label:
            cases.append(GradedCase(first, _patient(first), label == DISTORTION_TASK.worse))
    return cases, len(by_scan) - len(cases)


def _patient(row: Row) -> str:
    for column in PATIENT_COLUMNS:
        if name := row.optional(column):
            return name
    raise row.error(f"no patient is named. Fill in one of the columns {', '.join(PATIENT_COLUMNS)}.")


def _class_in(row: Row, column: str) -> str:
    answer = row.text(column)
    try:
        return DISTORTION_TASK.class_of(answer)
    except ProstateQCError as error:
        raise row.error(str(error)) from error
