"""Users' CSV files, as spreadsheets save them: any separator, a title above the header, empty rows."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from prostate_qc.errors import ProstateQCError

MAX_BYTES = 32 << 20
SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30
NO_VALUE = {"", "na", "n/a", "#n/a", "null", "-"}


def keyword(text: str) -> str:
    """A heading or a choice without its letter case and spacing: ' Patient-ID' is 'patient_id'."""
    return re.sub(r"[\s_-]+", "_", text.strip().casefold())


@dataclass(frozen=True)
class Row:
    """One record. Columns are named as `keyword` spells them."""

    source: Path
    line: int
    separator: str
    cells: dict[str, str]

    def error(self, problem: str) -> ProstateQCError:
        return ProstateQCError(f"{self.source.name}, line {self.line}: {problem}")

    def optional(self, column: str) -> str | None:
        value = self.cells.get(column, "")
        if "\ufffd" in value:
            raise self.error(f"'{column}' is not UTF-8 text. Save the file as 'CSV UTF-8'.")
        return None if value.casefold() in NO_VALUE else value

    def text(self, column: str) -> str:
        if (value := self.optional(column)) is None:
            raise self.error(f"'{column}' has no value.")
        return value

    def number(self, column: str) -> float:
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
        """An existing file or folder, relative to the table's own folder."""
        path = self.source.parent / self.text(column).replace("\\", "/")
        if not path.exists():
            raise self.error(f"'{column}' names {path}, which does not exist.")
        return path


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    try:
        with path.open("rb") as file:
            return parse_table(file.read(MAX_BYTES + 1), required, path)
    except OSError as error:
        raise ProstateQCError(f"Cannot read {path}: {error.strerror}.") from error


def parse_table(data: bytes, required: Sequence[str], source: Path) -> list[Row]:
    """The rows below the first line that has every `required` column. `source` names the table in errors."""
    if len(data) > MAX_BYTES:
        raise ProstateQCError(f"{source.name} is larger than the limit of {MAX_BYTES >> 20} MB.")
    text = data.decode("utf-8-sig", errors="replace")
    separator, header_line, header = _header(text, required, source)
    if repeated := sorted({name for name in header if name and header.count(name) > 1}):
        raise ProstateQCError(f"{source.name}, line {header_line}: the column '{repeated[0]}' appears twice.")
    rows = []
    for line, cells in _records(text, separator, source, strict=True):
        if line <= header_line or not any(cells) or [keyword(cell) for cell in cells] == header:
            continue
        rows.append(row := Row(source, line, separator, dict(zip(header, cells, strict=False))))
        if any(cells[len(header) :]):
            raise row.error(f"there are more values than columns. Quote any value that holds {separator!r}.")
    if not rows:
        raise ProstateQCError(f"{source.name} has no rows below its header.")
    return rows


def _header(text: str, required: Sequence[str], source: Path) -> tuple[str, int, list[str]]:
    top = "".join(io.StringIO(text, newline="").readlines()[:HEADER_WITHIN_ROWS])
    for separator in SEPARATORS:
        for line, cells in _records(top, separator, source, strict=False):
            header = [keyword(cell) for cell in cells]
            if set(required) <= set(header):
                return separator, line, header
    raise ProstateQCError(
        f"{source.name} has no header line with the columns {', '.join(required)}. "
        "Check their names, and save the file as 'CSV UTF-8'."
    )


def _records(text: str, separator: str, source: Path, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """`strict` refuses a quote that is never closed, which would swallow the rows after it."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise ProstateQCError(f"{source.name}, line {reader.line_num}: this is not CSV ({error}).") from error
