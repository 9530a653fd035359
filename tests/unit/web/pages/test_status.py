"""What the banner says, and which scan the picture and the buttons are about."""

import pytest

from prostate_qc.assess.exam import Exam
from prostate_qc.results import CheckResult, Limits, Note, StudyDocument
from prostate_qc.web.pages.status import Status, leading, status_of, to_act_on
from tests.harness.web import attempt, t2_check

GAS = CheckResult(
    code="t2_gas", status="pass", text="", step=Note(code="gas_before_dwi", text="Let it pass.")
)
WHO = dict.fromkeys(["study_instance_uid", "patient_id", "patient_name", "accession_number", "scanner"], "1")


def dwi(verdict, number, **fields):
    return attempt(verdict, dwi_series_uid=str(number), dwi_series_number=number, policy=Limits(), **fields)


def study(t2s, dwis=()):
    state = "assessed" if dwis else "waiting_for_dwi"
    scans = {"t2_checks": t2s, "assessments": dwis, "series": []}
    return StudyDocument(**WHO, **scans, **Exam(t2s, dwis).conclusion(), state=state, revision=1)


@pytest.mark.parametrize(
    ("t2s", "status"),
    [
        ([t2_check("accept")], Status("waiting_for_dwi", "Waiting for DWI", "T2 acceptable")),
        ([t2_check("accept", checks=[GAS])], Status("advice", "Before the DWI", "T2 acceptable")),
        ([t2_check("rescan", series_number=4)], Status("rescan", "Rescan", "T2, series 4")),
        ([t2_check("rescan"), t2_check(None, state="processing")], Status("processing", "Assessing")),
        ([t2_check(None, state="failed")], Status("failed", "Assessment failed")),
    ],
)
def test_a_t2_alone_shows_its_verdict_but_is_never_green(t2s, status):
    assert status_of(study(t2s)) == status


def test_a_bad_high_b_scan_is_named_shown_and_acted_on():
    high_b = dwi("rescan", 7, purpose="high_b")
    document = study([t2_check("accept")], [high_b, dwi("accept", 8)])
    assert status_of(document) == Status("rescan", "Rescan", "High-b DWI, series 7")
    assert leading(document) == to_act_on(document) == high_b


def test_after_a_good_repeat_the_buttons_are_about_the_scan_that_was_repeated():
    bad, good = dwi("rescan", 6), dwi("accept", 7)
    document = study([t2_check("accept")], [bad, good])
    assert (leading(document), to_act_on(document)) == (good, bad)
    assert to_act_on(study([t2_check("accept")], [good, dwi("accept", 8)])) is None
