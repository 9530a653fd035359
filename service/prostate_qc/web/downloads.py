"""A table as a file to download: a workbook or CSV."""

from collections.abc import Iterator, Mapping, Sequence
from tempfile import TemporaryFile
from typing import IO, Any

from fastapi import Response
from fastapi.responses import StreamingResponse

from prostate_qc.spreadsheets.writing import Rows, write_csv, write_workbook

CSV_TYPE = "text/csv"
WORKBOOK_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

# For a route's decorator, so that the API's description names the right type.
CSV: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {CSV_TYPE: {}}}}}
WORKBOOK: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {WORKBOOK_TYPE: {}}}}}


def download(
    name: str, columns: Sequence[str], rows: Rows, *, meanings: Mapping[str, str] | None = None
) -> Response:
    """Answer with a workbook if `name`, which is ours and never a user's, ends in .xlsx; else with CSV."""
    is_workbook = name.endswith(".xlsx")
    file = TemporaryFile()  # noqa: SIM115 (closed once it has been sent)
    if is_workbook:
        write_workbook(file, columns, rows, meanings=meanings)
    else:
        write_csv(file, columns, rows)
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Content-Length": str(file.tell())}
    return StreamingResponse(
        _chunks(file), headers=headers, media_type=WORKBOOK_TYPE if is_workbook else CSV_TYPE
    )


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 20):
            yield chunk
