"""The outputs of a whole run: `exams.csv`, `exams.xlsx` and `index.html`."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from typing import IO

from prostate_qc.archive.layout import REPORT, TABLE_CSV, TABLE_WORKBOOK, Outputs
from prostate_qc.archive.messages import Result
from prostate_qc.archive.report.page import write_report
from prostate_qc.assess.columns import Row, in_order, meanings, rows_of
from prostate_qc.spreadsheets.writing import append_csv, write_csv, write_workbook


class Writer:
    """`result_of` fetches a study's result, so that no more than one is ever in memory."""

    def __init__(self, outputs: Outputs, result_of: Callable[[str], Result]) -> None:
        self._folder, self._scratch = outputs.folder, outputs.scratch
        self._is_deidentified = outputs.key_file is not None
        self._result_of = result_of
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir()

    def begin(self, done: Iterable[str]) -> None:
        """Leave only the rows of the studies that are `done`: a killed run must show nothing out of date."""
        (self._folder / TABLE_WORKBOOK).unlink(missing_ok=True)
        (self._folder / REPORT).unlink(missing_ok=True)
        self._write_csv(map(self._result_of, done))

    def add(self, result: Result) -> None:
        """Add a result to the CSV file, which can be read while the run goes on."""
        with (self._folder / TABLE_CSV).open("ab") as file:
            append_csv(file, in_order(self._rows([result])))

    def finish(self, studies: Sequence[str], strays: Callable[[], Iterable[Result]]) -> None:
        """Write all three, in order. `strays` lists the bad files that belong to no study."""
        self._write_csv(chain(map(self._result_of, studies), strays()))
        with self._replacing(TABLE_WORKBOOK) as file:
            rows = self._rows(chain(map(self._result_of, studies), strays()))
            write_workbook(file, list(meanings()), in_order(rows), meanings=meanings())
        with self._replacing(REPORT) as file:
            write_report(file, studies, self._result_of, strays(), deidentified=self._is_deidentified)
        shutil.rmtree(self._scratch)

    def _write_csv(self, results: Iterable[Result]) -> None:
        with self._replacing(TABLE_CSV) as file:
            write_csv(file, list(meanings()), in_order(self._rows(results)))

    def _rows(self, results: Iterable[Result]) -> Iterator[Row]:
        for result in results:
            for exam in result.exams:
                for row in rows_of(exam.document):
                    if self._is_deidentified and isinstance(moment := row["scanned_at"], datetime):
                        row["scanned_at"] = moment.isoformat()[:7]
                    yield row | {"source": exam.source, "folder": exam.folders.get(str(row["assessment_id"]))}
            for file in result.bad_files:
                yield {"state": "unreadable", "reasons": file.reason, "source": file.source}

    @contextmanager
    def _replacing(self, name: str) -> Iterator[IO[bytes]]:
        """Write a file so that, whenever the run is killed, it is the old one or the new."""
        with (self._scratch / name).open("wb") as file:
            yield file
        (self._scratch / name).replace(self._folder / name)
