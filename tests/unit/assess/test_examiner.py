from prostate_qc.assess.columns import rows_of
from prostate_qc.assess.examiner import Examiner
from prostate_qc.settings import Settings
from tests.harness import series as make


def stumble(key):
    raise ZeroDivisionError("nobody foresaw this")


def test_an_unforeseen_error_becomes_the_reason_why_there_is_no_verdict():
    study = Examiner(Settings()).study(make.Study(make.t2() + make.dwi()).plan, stumble).document
    (row,) = rows_of(study)
    assert (row["state"], row["recommendation"], row["exam_recommendation"]) == ("failed", None, None)
    assert row["reasons"] == "The assessment failed: ZeroDivisionError: nobody foresaw this"


def test_no_dwi_is_measured_against_a_t2_that_carries_another_name():
    plan = make.Study(make.t2(PatientName="PHANTOM^OTHER") + make.dwi()).plan
    (row,) = rows_of(Examiner(Settings()).study(plan, stumble).document)
    assert (row["state"], row["recommendation"]) == ("waiting_for_confirmation", None)
    assert row["reason_codes"] == "name_conflict"
