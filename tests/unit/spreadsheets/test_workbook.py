from io import BytesIO
from pathlib import Path

import pytest
from xlsxwriter import Workbook

from prostate_qc.errors import ProstateQCError
from prostate_qc.spreadsheets.reading import parse_table, read_cells


def workbook(**sheets):
    """Each sheet maps a row's first cell to the row."""
    with Workbook(file := BytesIO()) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for cell, values in rows.items():
                sheet.write_row(cell, values)
    return file.getvalue()


def rows_of(data):
    return parse_table(data, ["id", "label"], Path("grades.xlsx"))


def test_every_sheet_with_the_header_is_read_and_rows_keep_their_numbers():
    data = workbook(
        Notes={"A1": ["Read in March"]},
        First={"B3": ["Title"], "B5": ["ID", "Label"], "B6": [20240001, 2], "B9": ["007", "severe"]},
        Second={"A1": ["label", "id"], "A2": [3, " x "]},
    )
    assert [(row.place, row.text("id"), row.text("label")) for row in rows_of(data)] == [
        ("row 6 of the sheet 'First'", "20240001", "2"),
        ("row 9 of the sheet 'First'", "007", "severe"),
        ("row 2 of the sheet 'Second'", "x", "3"),
    ]


def test_a_cell_of_several_lines_is_one_row():
    assert [row.line for row in rows_of(b'sep=,\nid,label,note\na,1,"two\nlines"\nb,2\n')] == [2, 3]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (workbook(Table={"A1": ["id", "label"], "A2": ["a", 1], "XFD900000": ["stray"]}), "column XFD"),
        (workbook(Table={"A1": ["id", "label"]})[:900], "cannot be read as a workbook"),
        (workbook(Table={"A1": ["id", "grade"]}), "no header line"),
    ],
    ids=["vast", "cut short", "no header"],
)
def test_a_bad_workbook_names_its_fault(data, message):
    with pytest.raises(ProstateQCError, match=message):
        rows_of(data)


@pytest.mark.parametrize(
    "data", [b"\n12\n\nA7\n", workbook(List={"A2": [12], "A4": ["A7"]})], ids=["csv", "xlsx"]
)
def test_a_list_needs_no_header(data, tmp_path):
    (tmp_path / "list").write_bytes(data)
    assert read_cells(tmp_path / "list") == [(2, ["12"]), (4, ["A7"])]
