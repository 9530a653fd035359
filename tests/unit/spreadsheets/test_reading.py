from pathlib import Path

import pytest

from prostate_qc.errors import ProstateQCError
from prostate_qc.spreadsheets.reading import parse_table, read_table


def values(data):
    rows = parse_table(data, ["patient_id", "factor"], Path("cases.csv"))
    return [(row.text("patient_id"), row.number("factor")) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "patient_id,factor\n007,0.5\nb,12\n",
        "\ufeffPatient ID;FACTOR\r\n007;0,5\r\n;\r\nb;12\r\n",
        'Readings, March\n\nfactor\tpatient-id\tnote\n0.5\t 007 \t"two\nlines"\n12\tb\n\n',
        'sep=,\r"patient_id", "factor",\r"007", "0,5",\rpatient_id,factor,\rb,1.2E+01,',
    ],
)
def test_spreadsheet_forms_read_alike(text):
    assert values(text.encode()) == [("007", 0.5), ("b", 12)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"patient,factor\na,1", "no header line with the columns patient_id, factor"),
        ("patient_id,factor\na,1".encode("utf-16"), "CSV UTF-8"),
        ("patient_id,factor\né,1".encode("cp1252"), "row 2: 'patient_id' is not UTF-8"),
        (b"patient_id,factor\n", "no rows"),
        (b"patient_id,factor,Factor\na,1,2", "'factor' appears twice"),
        (b"patient_id,factor\na,1\n\nb,0,5", "row 4: there are more values"),
        (b'patient_id,factor\na,"1,234"', "decimals or thousands"),
        (b"patient_id,factor\na,inf", "row 2: 'factor' is 'inf'"),
        (b"patient_id,factor\na", "row 2: 'factor' has no value"),
        (b'patient_id,factor,note\na,1,"open\nb,2,\n', "not CSV"),
    ],
)
def test_a_bad_file_names_its_fault(data, message):
    with pytest.raises(ProstateQCError, match=message):
        values(data)


def test_paths_are_relative_to_the_table(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "a.mha").touch()
    (tmp_path / "cases.csv").write_text("image\nscans\\a.mha\nb.mha\n")
    found, missing = read_table(tmp_path / "cases.csv", ["image"])
    assert found.path("image") == tmp_path / "scans" / "a.mha"
    with pytest.raises(ProstateQCError, match=r"row 3.*does not exist"):
        missing.path("image")
