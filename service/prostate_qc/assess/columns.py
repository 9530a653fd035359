"""A study document as rows of a table. `assess` and the service's exports take their columns from here."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from prostate_qc.assess.exam import Exam
from prostate_qc.assess.pi_qual import ESSENTIALS, POINTS
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.results import (
    AssessmentDocument,
    AttemptState,
    CheckStatus,
    Note,
    ScanProtocol,
    SeriesAtFault,
    StudyDocument,
    Value,
)
from prostate_qc.spreadsheets.writing import Cell

Row = dict[str, Cell]
_FINISHED = (AttemptState.ASSESSED, AttemptState.FAILED)


class Column(NamedTuple):
    """`path` leads from the study, its `dwi`, that one's `t2` or the row's `scan` to the value.

    The `scan` is the DWI, or the T2 of a study that has none. A column without a path is filled by `row_of`,
    or by whoever exports the table.
    """

    name: str
    path: str
    meaning: str


_FIXED = [
    # The first ten are the columns of release 0.1.0's export, in its order.
    Column("scanner", "", "The scanner that made the scan"),
    Column("received_at", "study.last_received_at", "When the service got the study's last image"),
    Column("study_instance_uid", "study.study_instance_uid", "The Study Instance UID"),
    Column("accession_number", "study.accession_number", "The accession number"),
    Column("assessment_id", "dwi.id", "The id of the DWI's assessment"),
    Column("purpose", "dwi.purpose", "What the DWI was acquired for: adc or high_b"),
    Column("recommendation", "", "The verdict on this DWI, or on the study if it has no DWI"),
    Column(
        "local_p95_mm", "dwi.displacement.local_p95_mm", "The local warp: its 95th percentile in the gland"
    ),
    Column("action", "", "What staff did about the DWI, as recorded in the service"),
    Column("reason", "", "Why staff went on without a repeat"),
    Column("patient_id", "study.patient_id", "The patient's ID"),
    Column("patient_name", "study.patient_name", "The patient's name, as DICOM spells it"),
    Column("scanned_at", "", "When the scan began, by the console's clock"),
    Column("exam_recommendation", "study.recommendation", "The verdict on the whole exam"),
    Column("at_fault", "study.at_fault", "The series that keep the exam from accept"),
    Column(
        "state", "", "assessed, failed, ignored (no prostate MRI), waiting_for_confirmation or unreadable"
    ),
    Column("counts", "", "Whether this DWI is the best of its repeats, and so decides"),
    Column("faults", "", "The codes of the checks that this DWI or its T2 failed"),
    Column("reasons", "", "Why the verdict is what it is, the gravest reason first"),
    Column("reason_codes", "", "The codes of those reasons"),
    Column("cause", "scan.cause", "The likeliest cause of the gravest fault"),
    Column("advice", "", "What to change"),
    Column("comparison", "study.comparison", "How repeats compare, and which series to read"),
    Column("conflicts", "study.conflicts", "Where the series disagree about whose they are"),
    Column("dwi_series_uid", "dwi.dwi_series_uid", "The DWI's Series Instance UID"),
    Column("series_number", "dwi.dwi_series_number", "The DWI's series number"),
    Column("t2_series_uid", "", "The T2's Series Instance UID"),
    Column("t2_series_number", "t2.series_number", "The T2's series number"),
    Column("t2_recommendation", "t2.recommendation", "The verdict on the T2"),
    Column("t2_reasons", "t2.reasons", "Why the T2 got it"),
    Column("t2_cause", "t2.cause", "The likeliest cause of the T2's gravest fault"),
    Column("t2_advice", "t2.advice", "What to change about the T2"),
    Column(
        "pi_qual", "study.pi_qual.score", "The exam's automatic PI-QUAL score, 1 to 3; empty if uncertain"
    ),
    Column("pi_qual_t2", "study.pi_qual.t2", "The T2's points of 4"),
    Column("pi_qual_dwi", "study.pi_qual.dwi", "The DWI's points of 4"),
    Column("pi_qual_version", "study.pi_qual.version", "The version of PI-QUAL"),
    Column(
        "uncertainty_mm", "dwi.displacement.uncertainty_mm", "How far the true warp may lie from the reading"
    ),
    Column(
        "posterior_p95_mm", "dwi.displacement.posterior_p95_mm", "The local warp at the back of the gland"
    ),
    Column("bulk_shift_mm", "dwi.displacement.bulk_shift_mm", "How far the whole gland is shifted"),
    Column("gland_volume_ml", "scan.gland_volume_ml", "The gland's volume on the T2"),
    Column("images_used", "dwi.images_used", "The images on which the warp was measured"),
    Column("warp_direction", "dwi.phase_direction", "The axis along which the warp was measured"),
    Column("prototypes", "", "For each task, the prototypes' probability of the worse class"),
]
_LAST = [
    Column("protocol", "dwi.protocol", "Where the protocol departs from PI-RADS v2.1"),
    Column("software_version", "scan.software_version", "The scanner's software"),
    Column("coil", "scan.coil", "The receive coil"),
    Column("judged", "dwi.judged", "readability, or distortion for a verdict of release 0.1.0"),
    Column("model_version", "scan.model_version", "The version of the networks"),
    Column("ensemble_version", "dwi.ensemble_version", "The version of the ensemble"),
    Column("limits", "scan.policy", "The limits in force; a check that is not named had its own"),
    Column("source", "", "Where `assess` found the files"),
    Column("folder", "", "Where `assess` wrote the attempt's pictures and maps"),
]


@cache
def meanings() -> dict[str, str]:
    """Name every column, in order, and say what it holds."""
    return {column.name: column.meaning for column in _columns()}


@cache
def check_titles() -> dict[str, str]:
    """Name each check, by its code, so that it can stand in one list with those of the other scan."""
    return {
        code: check.label if check.role.upper() in check.label else f"{check.label} ({check.role.upper()})"
        for code, check in catalogue().items()
    }


def rows_of(study: StudyDocument) -> Iterator[Row]:
    """Give a row for each of the study's attempts, or one for the study if it has none."""
    attempts: list[AssessmentDocument | None] = [*study.assessments]
    return (row_of(study, attempt) for attempt in attempts or [None])


def row_of(study: StudyDocument, dwi: AssessmentDocument | None) -> Row:
    """Describe one attempt, with its T2 and its exam. A column that has no value may be missing."""
    exam = Exam(study.t2_checks, study.assessments)
    t2 = next((each for each in study.t2_checks if dwi and each.series_uid == dwi.t2_series_uid), exam.t2)
    scan = dwi or t2
    parts = {"study": study, "dwi": dwi, "t2": t2, "scan": scan}
    checks = [check for each in (t2, dwi) if each for check in each.checks]
    reasons = list(dict.fromkeys([*(dwi.reasons if dwi else ()), *study.reasons]))
    values = {name: _follow(parts[part], steps) for name, (part, *steps) in _paths()}
    values |= {
        "scanner": (scan and scan.scanner) or study.scanner,
        "recommendation": (dwi or study).recommendation,
        "scanned_at": _wall_clock((scan and scan.acquired_at) or study.acquired_at),
        "state": dwi.state if dwi and dwi.state in _FINISHED else study.state,
        "counts": dwi and any(each is dwi for each in exam.dwis),
        "faults": [check.code for check in checks if check.status is CheckStatus.FAIL],
        "reasons": reasons,
        "reason_codes": [reason.code for reason in reasons],
        "advice": (dwi or study).advice,
        "t2_series_uid": (dwi and dwi.t2_series_uid) or (t2 and t2.series_uid),
        "prototypes": dwi and [f"{task}={each.probability:.3f}" for task, each in dwi.prototypes.items()],
    }
    for check in checks:
        values |= {check.code: check.value, f"{check.code}_status": check.status}
    values |= {f"pi_qual_{item.code}": item.met for item in (study.pi_qual.items if study.pi_qual else ())}
    return {name: _cell(value) for name, value in values.items()}


def in_order(rows: Iterable[Mapping[str, Cell]]) -> Iterator[list[Cell]]:
    """Lay rows out under the columns of `meanings`."""
    return ([row.get(name) for name in meanings()] for row in rows)


@cache
def _columns() -> list[Column]:
    checks = []
    for code, check in catalogue().items():
        title = check_titles()[code]
        unit = f", in {check.unit}" if check.unit else ""
        worse = "higher" if check.worse_above else "lower"
        path = (
            f"dwi.{code}" if code in AssessmentDocument.model_fields else ""
        )  # all that 0.1.0's verdicts have
        checks.append(Column(code, path, f"{title}{unit}; {worse} is worse"))
        checks.append(Column(f"{code}_status", "", f"{title}: pass, marginal, fail or not_judged"))
    worksheet = [
        Column(f"pi_qual_{code}", "", f"PI-QUAL: {text}") for code, text in (ESSENTIALS | POINTS).items()
    ]
    protocols = [
        Column(
            f"{part}_protocol_{name}",
            f"{part}.scan_protocol.{name}",
            ". ".join(filter(None, [f"The {part.upper()}'s {name.replace('_', ' ')}", field.description])),
        )
        for part in ("t2", "dwi")
        for name, field in ScanProtocol.model_fields.items()
        if (part, name) != ("t2", "b_values")
    ]
    return [*_FIXED, *checks, *worksheet, *protocols, *_LAST]


@cache
def _paths() -> list[tuple[str, list[str]]]:
    return [(column.name, column.path.split(".")) for column in _columns() if column.path]


def _follow(value: Any, steps: Iterable[str]) -> Any:
    for step in steps:
        value = value and getattr(value, step)
    return value


def _wall_clock(moment: datetime | None) -> datetime | None:
    return moment and moment.replace(tzinfo=None)


def _cell(value: Any) -> Cell:
    match value:
        case [SeriesAtFault(), *_]:
            return ", ".join(f"{each.role.upper()} {each.series_number or ''}".strip() for each in value)
        case [Note(), *_]:
            return " ".join(note.text for note in value)
        case [*items]:
            return " ".join(f"{each:g}" if isinstance(each, float) else each for each in items)
        case Value():
            return value.model_dump_json(exclude_none=True)
    return value
