"""Writing the report. Only a sort key for each exam is held in memory."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from prostate_qc.archive.files import BadFile
from prostate_qc.archive.layout import OVERLAY, T2_OVERLAY, TABLE_CSV, TABLE_WORKBOOK
from prostate_qc.archive.messages import AssessedExam, Result
from prostate_qc.archive.report.summary import UNKNOWN, WARP, Summary, deciding_checks, month_of, outcome_of
from prostate_qc.assess.columns import check_titles
from prostate_qc.assess.exam import Exam
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.results import CheckResult, CheckStatus, Recommendation, StudyDocument

PAGE_EXAMS = 25
MAX_LISTED_FILES = 100
OUTCOME_WORDS = {  # the gravest first
    "rescan": "Rescan",
    "cannot_assess": "Cannot assess",
    "failed": "Failed",
    "waiting_for_confirmation": "Names differ",
    "review": "Review",
    "accept": "Accept",
    "ignored": "No prostate MRI",
}


class Badness(NamedTuple):
    """The higher, the earlier an exam is shown."""

    gravity: int
    failed_checks: int
    marginal_checks: int
    warp_mm: float


def write_report(
    file: IO[bytes],
    studies: Iterable[str],
    result_of: Callable[[str], Result],
    strays: Iterable[Result],
    *,
    deidentified: bool,
) -> None:
    """Write the page for the results of `studies`. `strays` hold the bad files that belong to no study."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    summary, order = Summary(), []
    bad_files: list[BadFile] = []
    bad_count = 0

    def note(result: Result) -> None:
        nonlocal bad_count
        bad_files.extend(result.bad_files[: MAX_LISTED_FILES - len(bad_files)])
        bad_count += len(result.bad_files)

    for study in studies:
        note(result := result_of(study))
        for number, exam in enumerate(result.exams):
            summary.add(exam.document, checks := deciding_checks(exam.document))
            order.append((_badness(exam.document, checks), study, number))
    for result in strays:
        note(result)
    order.sort(key=lambda each: each[0], reverse=True)

    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(figure=_figure)
    shown = {code: check for code, check in catalogue().items() if code in summary.overall.values}
    parts = templates.get_template("index.html").generate(
        summary=summary,
        exams=(_card(result_of(study).exams[number]) for _, study, number in order),
        checks=shown,
        labels={code: check_titles()[code] for code in shown},
        described=[
            [code, check_titles()[code], check.unit, check.worse_above] for code, check in shown.items()
        ],
        faulty=summary.overall.faulty(),
        bad_files=bad_files,
        bad_count=bad_count,
        deidentified=deidentified,
        tables=(TABLE_WORKBOOK, TABLE_CSV),
        OUTCOME_WORDS=OUTCOME_WORDS,
        VERDICTS=list(Recommendation),
        PAGE_EXAMS=PAGE_EXAMS,
        WARP=WARP,
    )
    file.writelines(part.encode(errors="replace") for part in parts)


def _badness(study: StudyDocument, checks: dict[str, CheckResult]) -> Badness:
    statuses = [check.status for check in checks.values()]
    return Badness(
        -list(OUTCOME_WORDS).index(outcome_of(study)),
        statuses.count(CheckStatus.FAIL),
        statuses.count(CheckStatus.MARGINAL),
        (checks[WARP].value if WARP in checks else None) or 0,
    )


def _card(exam: AssessedExam) -> dict[str, Any]:
    study, checks = exam.document, deciding_checks(exam.document)
    figures = {
        code: [check.status, check.value and float(f"{check.value:.4g}")] for code, check in checks.items()
    }
    return {
        "study": study,
        "source": exam.source,
        "outcome": outcome_of(study),
        "scanner": study.scanner or UNKNOWN,
        "month": month_of(study),
        "figures": json.dumps(figures, separators=(",", ":")),
        "pictures": list(_pictures(exam)),
    }


def _pictures(exam: AssessedExam) -> Iterator[tuple[str, str]]:
    """List the paths and captions of an exam's pictures, those of the scans that decide first."""
    study = exam.document
    pictures = {}
    for attempt in study.assessments:
        if folder := exam.folders.get(attempt.id):
            pictures[attempt.id] = f"{folder}/{OVERLAY}", f"DWI, {attempt.name}"
            for t2 in study.t2_checks:
                if t2.series_uid == attempt.t2_series_uid and T2_OVERLAY in exam.files[folder]:
                    pictures[t2.id] = f"{folder}/{T2_OVERLAY}", f"T2, {t2.name}"
    scans = [*Exam(study.t2_checks, study.assessments).counting, *study.scans]
    return (pictures[scan_id] for scan_id in dict.fromkeys(scan.id for scan in scans) if scan_id in pictures)


def _figure(value: float, unit: str = "") -> str:
    return CheckResult(code="", status=CheckStatus.PASS, text="", value=value, unit=unit).figure
