"""Tables for users, as CSV or as a workbook, written row by row. Text never becomes a formula."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import IO, Any

from prostate_qc.errors import ProstateQCError

Cell = str | float | bool | date | None
Rows = Iterable[Iterable[Cell]]

FORMULA_STARTS = tuple("=+-@＝＋－＠")
MAX_WORKBOOK_ROWS = (1 << 20) - 1  # Excel's limit, less the header
FIRST_WORKBOOK_YEAR = 1900  # Excel has no earlier dates
NARROWEST_COLUMN = 19  # characters: a date with its time


def write_csv(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    """Write a header and the rows, after a byte order mark, without which Excel misreads UTF-8."""
    file.write(b"\xef\xbb\xbf")
    append_csv(file, [columns])
    append_csv(file, rows)


def append_csv(file: IO[bytes], rows: Rows) -> None:
    """Add rows to a CSV file. Times are ISO 8601."""
    for row in rows:
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, row))
        file.write(line.getvalue().encode(errors="replace"))


def write_workbook(
    file: IO[bytes], columns: Sequence[str], rows: Rows, *, meanings: Mapping[str, str] | None = None
) -> None:
    """Write an .xlsx workbook, in which text stays text and dates are dates, in the site's time zone.

    `meanings` explains the columns, by name, on a second sheet.
    """
    from xlsxwriter import Workbook

    with Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        _write_sheet(book, "Table", columns, rows)
        if meanings:
            _write_sheet(book, "Columns", ["column", "meaning"], meanings.items()).set_column(0, 0, 36)


def _inert(cell: Cell) -> object:
    """Put an apostrophe before what would be a formula, also where a spreadsheet splits at semicolons."""
    if isinstance(cell, date):
        return cell.isoformat()
    if not isinstance(cell, str):
        return cell
    parts = " ".join(cell.split()).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(FORMULA_STARTS) else part for part in parts)


def _write_sheet(book: Any, name: str, columns: Sequence[str], rows: Rows) -> Any:
    sheet = book.add_worksheet(name)
    text, day, moment = (
        book.add_format({"num_format": each}) for each in ("@", "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
    )
    heading = book.add_format({"bold": True})
    for x, column in enumerate(columns):
        sheet.set_column(x, x, max(NARROWEST_COLUMN, len(column) + 4))
        sheet.write_string(0, x, column, heading)
    y = 0
    for y, row in enumerate(rows, 1):
        if y > MAX_WORKBOOK_ROWS:
            raise ProstateQCError(f"A workbook holds at most {MAX_WORKBOOK_ROWS:,} rows.")
        for x, cell in enumerate(row):
            if isinstance(cell, date) and cell.year < FIRST_WORKBOOK_YEAR:
                sheet.write_string(y, x, cell.isoformat(), text)
            elif isinstance(cell, datetime):
                local = cell.astimezone().replace(tzinfo=None) if cell.tzinfo else cell
                sheet.write_datetime(y, x, local, moment)
            elif isinstance(cell, date):
                sheet.write_datetime(y, x, cell, day)
            elif isinstance(cell, str):
                if cell:  # XlsxWriter takes text between <r> and </r> for its own markup
                    sheet.write_string(y, x, f"{cell} " if cell.endswith("</r>") else str(cell), text)
            elif cell is not None:
                sheet.write(y, x, cell)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, y, len(columns) - 1)
    return sheet
