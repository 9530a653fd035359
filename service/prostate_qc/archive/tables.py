"""`exams.csv` and `exams.xlsx`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO

from prostate_qc.archive.layout import SCRATCH, TABLE_CSV, TABLE_WORKBOOK
from prostate_qc.archive.messages import Result
from prostate_qc.assess.columns import Row, in_order, meanings, rows_of
from prostate_qc.spreadsheets.writing import append_csv, write_csv, write_workbook


class Tables:
    """A row for each attempt, for each study that has none, and for each bad file."""

    def __init__(self, out: Path, *, months_only: bool) -> None:
        self._out = out
        self._months_only = months_only

    def write_csv(self, results: Iterable[Result]) -> None:
        with replacing(self._out / TABLE_CSV) as file:
            write_csv(file, list(meanings()), in_order(self._rows(results)))

    def add(self, result: Result) -> None:
        """Add a result to the CSV file, so that it can be read while the run goes on."""
        with (self._out / TABLE_CSV).open("ab") as file:
            append_csv(file, in_order(self._rows([result])))

    def write_workbook(self, results: Iterable[Result]) -> None:
        with replacing(self._out / TABLE_WORKBOOK) as file:
            write_workbook(file, list(meanings()), in_order(self._rows(results)), meanings=meanings())

    def _rows(self, results: Iterable[Result]) -> Iterator[Row]:
        for result in results:
            for exam in result.exams:
                for row in rows_of(exam.document):
                    if self._months_only and isinstance(moment := row["scanned_at"], datetime):
                        row["scanned_at"] = moment.isoformat()[:7]
                    yield row | {"source": exam.source, "folder": exam.folders.get(str(row["assessment_id"]))}
            for file in result.bad_files:
                yield {"state": "unreadable", "reasons": file.reason, "source": file.source}


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file of the output folder so that, whenever the run is killed, it is the old one or the new."""
    draft = path.parent / SCRATCH / path.name
    with draft.open("wb") as file:
        yield file
    draft.replace(path)
