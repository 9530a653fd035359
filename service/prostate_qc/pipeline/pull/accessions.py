"""A user's list of accession numbers: one a line, or a column of a table."""

import re
from pathlib import Path

from prostate_qc.errors import ProstateQCError
from prostate_qc.spreadsheets.reading import HEADER_WITHIN_ROWS, NO_VALUE, read_cells

_HEADING = re.compile(r"(accession|acc|accn)[\s._-]*(numbers?|num|no|nr|id|#)?\.?:?|accessions", re.I)
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.I)  # as a spreadsheet writes a long number
_NOT_LITERAL = re.compile(r"[*?\\]")


def read_accessions(path: Path) -> list[str]:
    """Read the numbers, each once, in their order. A column is found by a heading such as `Accession No.`"""
    rows = read_cells(path)
    headings = (
        (at, column)
        for at, (_, cells) in enumerate(rows[:HEADER_WITHIN_ROWS])
        for column, cell in enumerate(cells)
        if _HEADING.fullmatch(cell)
    )
    if heading := next(headings, None):
        listed = [
            (line, "".join(cells[heading[1] : heading[1] + 1])) for line, cells in rows[heading[0] + 1 :]
        ]
    elif len(rows) == 1 or all(sum(map(bool, cells)) == 1 for _, cells in rows):
        listed = [(line, cell) for line, cells in rows for cell in cells]
        while len(listed) > 1 and (" " in listed[0][1] or not re.search(r"\d", listed[0][1])):  # a title
            del listed[0]
    else:
        raise ProstateQCError(f"{path.name} has several columns. Head the right one 'Accession number'.")
    numbers = [
        _checked(cell, path, line)
        for line, cell in listed
        if cell.casefold() not in NO_VALUE and not _HEADING.fullmatch(cell)
    ]
    if not numbers:
        raise ProstateQCError(f"{path.name} lists no accession number.")
    return list(dict.fromkeys(numbers))


def _checked(cell: str, path: Path, line: int) -> str:
    number = re.sub(r"""^'|^="|"$""", "", cell).strip()  # how spreadsheets are told that it is text
    if _ROUNDED.fullmatch(number):
        problem = "was rounded by a spreadsheet. Format the column as text, and paste the numbers in again"
    elif _NOT_LITERAL.search(number) or not number.isprintable():
        problem = "has a character that PACS would not take literally"
    else:
        return number
    raise ProstateQCError(f"{path.name}, line {line}: {number!r} {problem}.")
