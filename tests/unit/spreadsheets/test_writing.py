import csv
import io
from datetime import date, datetime

import pytest
from python_calamine import CalamineWorkbook

from prostate_qc.results import Recommendation
from prostate_qc.spreadsheets.writing import write_csv, write_workbook

FORMULAS = ["=1+1", "+1", "-1", "@A1", "\t=1+1", "MR;=1+1", "MR\n=1+1", 'MR;"=1', "{=1+1}"]


def test_a_workbook_keeps_identifiers_as_text_and_dates_as_dates():
    text = [
        "00012345",
        "12E3",
        "1.2",
        "http://a.example",
        "Müller^Jörg",
        Recommendation.RESCAN,
        "=1+1",
        "{=1}",
    ]
    others = [datetime(2011, 7, 7, 11, 49, 5), date(2011, 7, 7), -2.5, True]
    row = [*text, *others, None, "<r><t>a</t></r>", date(1800, 1, 1)]
    write_workbook(file := io.BytesIO(), [f"c{n}" for n in range(len(row))], [row], meanings={"c0": "An ID"})
    book = CalamineWorkbook.from_filelike(io.BytesIO(file.getvalue()))
    *same, markup, ancient = book.get_sheet_by_index(0).to_python()[1]
    assert same == [*text, *others, ""]
    assert (markup.strip(), ancient) == ("<r><t>a</t></r>", "1800-01-01")
    assert book.get_sheet_by_name("Columns").to_python()[1] == ["c0", "An ID"]


@pytest.mark.parametrize("text", FORMULAS)
def test_text_in_csv_never_becomes_a_formula(text):
    write_csv(file := io.BytesIO(), ["text", "at"], [[text, datetime(2011, 7, 7, 11, 49)]])
    lines = file.getvalue().decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(lines))
    assert row["at"] == "2011-07-07T11:49:00"
    for separator in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(lines), delimiter=separator) for cell in row]
        assert not any(cell.strip().startswith(("=", "+", "-", "@")) for cell in cells)
