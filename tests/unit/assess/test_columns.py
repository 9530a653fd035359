from datetime import datetime

from prostate_qc.assess import columns
from prostate_qc.assess.columns import in_order, meanings, rows_of
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.results import AssessmentDocument, CheckResult, Note, StudyDocument, T2Document

STUDY = {"study_instance_uid": "1.1", "patient_id": "007", "patient_name": "", "accession_number": ""}
STUDY |= {"scanner": "MR2", "state": "assessed", "revision": 1, "series": []}


def found(code, status, value):
    return [CheckResult(code=code, status=status, value=value, text="")]


def test_every_check_has_its_columns_and_no_name_is_used_twice():
    assert {*catalogue(), *(f"{code}_status" for code in catalogue())} <= meanings().keys()
    assert len(meanings()) == len(columns._columns())


def test_each_attempt_is_a_row_with_its_own_scanner_time_and_t2():
    t2s = [
        T2Document(id=uid, series_uid=uid, state="assessed", recommendation=verdict, checks=checks)
        for uid, verdict, checks in [
            ("2", "rescan", found("t2_cuts_gland", "fail", 0.9)),
            ("4", "accept", []),
        ]
    ]
    attempts = [
        AssessmentDocument(
            id=uid,
            dwi_series_uid=uid,
            t2_series_uid=t2,
            state="assessed",
            recommendation=verdict,
            scanner=scanner,
            acquired_at=datetime(2011, 7, int(uid)),
            checks=found("warp", "pass", int(uid)),
        )
        for uid, t2, verdict, scanner in [("3", "2", "review", "MR1"), ("5", "4", "accept", "MR2")]
    ]
    study = StudyDocument(**STUDY, recommendation="accept", t2_checks=t2s, assessments=attempts)
    shown = ("scanner", "recommendation", "exam_recommendation", "counts", "faults", "warp", "t2_cuts_gland")
    rows = list(rows_of(study))
    assert [[row.get(name) for name in shown] for row in rows] == [
        ["MR1", "review", "accept", False, "t2_cuts_gland", 3, 0.9],
        ["MR2", "accept", "accept", True, "", 5, None],
    ]
    assert rows[0]["scanned_at"] == datetime(2011, 7, 3) and rows[0].keys() <= meanings().keys()


def test_a_study_without_an_attempt_is_a_row_with_its_reason():
    reasons = [Note(code="no_dwi", text="No DWI.")]
    study = StudyDocument(**STUDY, recommendation="cannot_assess", reasons=reasons, assessments=[])
    (cells,) = in_order(rows_of(study))
    row = dict(zip(meanings(), cells, strict=True))
    assert (row["recommendation"], row["reasons"], row["dwi_series_uid"]) == (
        "cannot_assess",
        "No DWI.",
        None,
    )
