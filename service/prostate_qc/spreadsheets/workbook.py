"""The cells of an .xlsx workbook as text, as its sheets show them."""

import io
import re
import zipfile
import zlib

from python_calamine import CalamineError, CalamineWorkbook

from prostate_qc.errors import ProstateQCError

MAX_UNPACKED_BYTES = 64 << 20
MAX_CELLS = 5_000_000  # a sheet is read as a full rectangle, out to its farthest value
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d+)["'][^>]*(?<!/)>""")


def sheets(data: bytes, name: str) -> dict[str, list[list[str]]]:
    """Read every sheet, by its title, from its first row and column. `name` names the file in errors."""
    try:
        _refuse_if_vast(data, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {
            title: [
                [_text(cell) for cell in row]
                for row in book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
            ]
            for title in book.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, RuntimeError) as error:
        raise ProstateQCError(f"{name} cannot be read as a workbook. Save it again as .xlsx.") from error


def _refuse_if_vast(data: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.getinfo("xl/workbook.xml")
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ProstateQCError(f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MB.")
        for part in archive.namelist():
            if cells := _FILLED_CELL.findall(archive.read(part)):
                column = max((letters for letters, _ in cells), key=lambda letters: (len(letters), letters))
                row = max(int(number) for _, number in cells)
                if row * sum((letter - 64) * 26**at for at, letter in enumerate(column[::-1])) > MAX_CELLS:
                    raise ProstateQCError(
                        f"{name} has values as far out as column {column.decode()} and row {row}. "
                        "Delete those outside the table."
                    )


def _text(cell: object) -> str:
    """A workbook keeps every number as a float, also an accession number."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
