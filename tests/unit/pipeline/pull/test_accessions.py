import pytest

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.pull.accessions import read_accessions
from prostate_qc.spreadsheets.writing import write_workbook


@pytest.mark.parametrize(
    "text",
    [
        "0012\nA-7\n",
        "\ufeff0012 \r\n\r\nA-7\r\n0012",
        "0012, A-7",
        'Prostate audit 2025\n\nNummer\n\'0012\n"A-7"\n',
        "Audit, 2025\nName;ACCESSION NO.;Date\nx;0012;1.2.2025\ny;;\nz\nName;ACCESSION NO.;Date\nw;A-7;\n",
        'accession_number\tpatient_id\n="0012"\t1\nA-7\t2\nn/a\t3\n',
    ],
)
def test_a_list_is_read_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "list.csv").write_text(text)
    assert read_accessions(path) == ["0012", "A-7"]


def test_a_workbooks_numbers_are_read_as_they_show(tmp_path):
    with (path := tmp_path / "list.xlsx").open("wb") as file:
        write_workbook(file, ["Name", "AccessionNumber"], [["x", "0012"], ["y", 202501020003]])
    assert read_accessions(path) == ["0012", "202501020003"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\n2.02501E+11\n", "line 2.*rounded"),
        ("1\n2*\n", "line 2.*literally"),
        ("x,1\ny,2\n", "several columns"),
        ("Accession\n", "no accession number"),
        ("", "no accession number"),
    ],
)
def test_what_cannot_be_meant_is_named(tmp_path, text, cause):
    (path := tmp_path / "list.csv").write_text(text)
    with pytest.raises(ProstateQCError, match=cause):
        read_accessions(path)
