"""Users' tables, as spreadsheets save them: .xlsx or CSV, with a title above the header, and empty rows."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from prostate_qc.errors import ProstateQCError
from prostate_qc.spreadsheets.workbook import sheets

MAX_BYTES = 32 << 20
SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30
NO_VALUE = {"", "na", "n/a", "#n/a", "null", "-"}
ZIP_SIGNATURE = b"PK\x03\x04"


def keyword(text: str) -> str:
    """Spell a heading or a choice without letter case and spacing: ' Patient-ID' is 'patient_id'."""
    return re.sub(r"[\s_-]+", "_", text.strip().casefold())


@dataclass(frozen=True)
class Row:
    """One record, in the row that a spreadsheet numbers `line`. Columns are named as `keyword` spells them.

    `sheet` is empty unless the workbook has several.
    """

    source: Path
    line: int
    separator: str
    cells: dict[str, str]
    sheet: str = ""

    @property
    def place(self) -> str:
        return f"row {self.line}" + (f" of the sheet '{self.sheet}'" if self.sheet else "")

    def error(self, problem: str) -> ProstateQCError:
        """Make an error that names this row."""
        return ProstateQCError(f"{self.source.name}, {self.place}: {problem}")

    def optional(self, column: str) -> str | None:
        """Read a cell that may be empty, less the apostrophe that keeps text from being a formula."""
        value = re.sub(r"^'(?=[=+@-])", "", self.cells.get(column, ""))
        if "\ufffd" in value:
            raise self.error(f"'{column}' is not UTF-8 text. Save the file as 'CSV UTF-8'.")
        return None if value.casefold() in NO_VALUE else value

    def text(self, column: str) -> str:
        """Read a cell that must be filled in."""
        if (value := self.optional(column)) is None:
            raise self.error(f"'{column}' has no value.")
        return value

    def number(self, column: str) -> float:
        """Read a finite number, with a decimal point or comma."""
        value = self.text(column)
        if self.separator != ";" and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", value):
            raise self.error(
                f"'{column}' is '{value}', whose comma may mark decimals or thousands. Use a point."
            )
        try:
            number = float(value.replace(",", ".").replace("−", "-"))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.error(f"'{column}' is '{value}', which is not a number.")
        return number

    def path(self, column: str) -> Path:
        """Read the name of an existing file or folder, relative to the table's own folder."""
        path = self.source.parent / self.text(column).replace("\\", "/")
        if not path.exists():
            raise self.error(f"'{column}' names {path}, which does not exist.")
        return path


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """Read a file's rows, as `parse_table` does."""
    return parse_table(_bytes(path), required, path)


def read_cells(path: Path) -> list[tuple[int, list[str]]]:
    """Read a table that may have no header: the number and cells of each filled row of its first sheet."""
    _require_small(data := _bytes(path), path)
    if data.startswith(ZIP_SIGNATURE):
        records: Iterable[list[str]] = next(iter(sheets(data, path.name).values()), [])
    else:
        text = data.decode("utf-8-sig", errors="replace")
        if "\ufffd" in text or "\0" in text:
            raise ProstateQCError(f"{path.name} is not UTF-8 text. Save it as .xlsx or as 'CSV UTF-8'.")
        records = _records(text, max(SEPARATORS, key=text.count), path, strict=True)
    return [(number, cells) for number, cells in enumerate(records, 1) if any(cells)]


def parse_table(data: bytes, required: Sequence[str], source: Path) -> list[Row]:
    """List the rows below the first that has every `required` column, from every sheet that has one.

    `source` names the table in errors.
    """
    _require_small(data, source)
    tables = (_in_workbook if data.startswith(ZIP_SIGNATURE) else _in_text)(data, required, source)
    if not tables:
        raise ProstateQCError(
            f"{source.name} has no header line with the columns {', '.join(required)}. "
            "Check their names, and save the file as .xlsx or as 'CSV UTF-8'."
        )
    if not (rows := [row for table in tables for row in table]):
        raise ProstateQCError(f"{source.name} has no rows below its header.")
    return rows


def _bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ProstateQCError(f"Cannot read {path}: {error.strerror}.") from error


def _require_small(data: bytes, source: Path) -> None:
    if len(data) > MAX_BYTES:
        raise ProstateQCError(f"{source.name} is larger than the limit of {MAX_BYTES >> 20} MB.")


def _in_workbook(data: bytes, required: Sequence[str], source: Path) -> list[Iterator[Row]]:
    book = sheets(data, source.name)
    return [
        _rows(records, required, source, sheet=title if len(book) > 1 else "")
        for title, records in book.items()
        if _has_header(records, required)
    ]


def _in_text(data: bytes, required: Sequence[str], source: Path) -> list[Iterator[Row]]:
    text = data.decode("utf-8-sig", errors="replace")
    for separator in SEPARATORS:
        if _has_header(_records(text, separator, source, strict=False), required):
            return [_rows(_records(text, separator, source, strict=True), required, source, separator)]
    return []


def _is_header(cells: list[str], required: Sequence[str]) -> bool:
    return set(required) <= set(map(keyword, cells))


def _has_header(records: Iterable[list[str]], required: Sequence[str]) -> bool:
    return any(_is_header(cells, required) for cells in islice(records, HEADER_WITHIN_ROWS))


def _rows(
    records: Iterable[list[str]], required: Sequence[str], source: Path, separator: str = "", sheet: str = ""
) -> Iterator[Row]:
    header: list[str] = []
    for number, cells in enumerate(records, 1):
        row = Row(source, number, separator, dict(zip(header, cells, strict=False)), sheet)
        if not header and _is_header(cells, required):
            header = [keyword(cell) for cell in cells]
            if repeated := sorted({name for name in header if name and header.count(name) > 1}):
                raise row.error(f"the column '{repeated[0]}' appears twice.")
        elif header and any(cells) and [keyword(cell) for cell in cells] != header:
            if any(cells[len(header) :]):
                raise row.error(f"there are more values than columns. Quote any that holds {separator!r}.")
            yield row


def _records(text: str, separator: str, source: Path, *, strict: bool) -> Iterator[list[str]]:
    """`strict` refuses a quote that is never closed, which would swallow the rows after it.

    A first line such as 'sep=;' is an instruction, to which a spreadsheet gives no row.
    """
    lines = io.StringIO(re.sub(r"\Asep=.(\r\n|\r|\n)", "", text), newline="")
    number = 1
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
            yield [cell.strip() for cell in cells]
            number += 1
    except csv.Error as error:
        raise ProstateQCError(f"{source.name}, row {number}: this is not CSV ({error}).") from error
