from datetime import datetime

import pytest

from prostate_qc.archive.messages import AssessedExam, Result
from prostate_qc.archive.pseudonyms import Pseudonyms
from prostate_qc.errors import ProstateQCError
from prostate_qc.results import Note, StudyDocument


def result(*notes):
    study = StudyDocument(
        study_instance_uid="1.2.840.77",
        patient_id="H-77120",
        patient_name="PHANTOM^FIRST",
        accession_number="AC-99887",
        scanner="MR1",
        state="failed",
        revision=1,
        recommendation=None,
        reasons=[Note(code=code, text=text) for code, text in notes],
        acquired_at=datetime(2011, 7, 19, 9),
        series=[],
        assessments=[],
    )
    return Result(exams=[AssessedExam(document=study, source="export/first")])


def test_sentences_that_quote_the_headers_lose_the_quotation(tmp_path):
    named = result(
        ("name_conflict", "The series carry different patient names: SECOND^NAME."),
        ("failed", "The assessment failed: KeyError: SECOND^NAME"),
        ("other", "H-77120 of 2011-07-19 (20110719), 1.2.840.99, is warped by 5.2 mm."),
    )
    text = Pseudonyms(tmp_path / "key.csv").result(named).model_dump_json()
    assert not [
        word
        for word in ("SECOND", "FIRST", "77120", "99887", "1.2.840", "07-19", "0719", "export")
        if word in text
    ]
    assert "is warped by 5.2 mm." in text


def test_pseudonyms_last_as_long_as_their_key_however_it_is_saved(tmp_path):
    first = Pseudonyms(key := tmp_path / "key.csv").result(result())
    key.write_text(saved := key.read_text("utf-8-sig").replace(",", ";"), "utf-16")
    assert Pseudonyms(key).result(result()) == first != Pseudonyms(tmp_path / "other.csv").result(result())
    assert key.read_text("utf-16") == saved

    key.write_text("a file of the user's")
    with pytest.raises(ProstateQCError, match="no key file"):
        Pseudonyms(key)
