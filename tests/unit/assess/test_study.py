"""How verdicts become a study's state, recommendation and series at fault."""

import pytest

from prostate_qc.assess.exam import seen_from
from prostate_qc.assess.study import Circumstances, Progress, study_document
from prostate_qc.results import AttemptState
from tests.harness.series import Study, dwi, t2
from tests.unit.assess.verdicts import FAILED, codes, concluded, of_dwi, of_t2

HIGH_B, THICK = {"b_values": [1400]}, {"SliceThickness": 5}
ACCEPT, REVIEW, RESCAN, UNMATCHED = of_dwi(1), of_dwi(4), of_dwi(8), of_dwi(match=0.1)
RUINED_T2, UNJUDGED = of_t2("t2_cuts_gland", "fail"), of_dwi(is_t2_fit=False)


def at_fault(study):
    return [(each.role, each.series_number) for each in study.at_fault]


@pytest.mark.parametrize(
    ("attempts", "state", "recommendation"),
    [
        ([RESCAN, ACCEPT], "assessed", "accept"),
        ([ACCEPT, RESCAN], "assessed", "accept"),
        ([UNMATCHED, RESCAN], "assessed", "rescan"),
        ([ACCEPT, (RESCAN, HIGH_B)], "assessed", "rescan"),
        ([RESCAN, (UNMATCHED, HIGH_B)], "assessed", "rescan"),
        ([REVIEW, (UNMATCHED, HIGH_B)], "assessed", "cannot_assess"),
        ([REVIEW, (RESCAN, HIGH_B), (ACCEPT, HIGH_B)], "assessed", "review"),
        ([RESCAN, None], "receiving", "rescan"),
        ([ACCEPT, (None, HIGH_B)], "receiving", None),
        ([Progress("", AttemptState.PROCESSING)], "processing", None),
        ([FAILED], "failed", None),
        ([FAILED, ACCEPT], "assessed", "accept"),
        ([ACCEPT, (FAILED, HIGH_B)], "failed", None),
        ([RESCAN, (FAILED, HIGH_B)], "failed", "rescan"),
    ],
)
def test_the_best_of_a_purpose_and_the_gravest_of_the_purposes_count(attempts, state, recommendation):
    study = concluded(*attempts)
    assert (study.state, study.recommendation) == (state, recommendation)
    assert bool(study.reasons) == (state == "failed")
    deciding = [each.recommendation for each in study.assessments if each.id == study.deciding_assessment_id]
    assert deciding == ([recommendation] if recommendation else [])
    assert bool(study.at_fault) == (recommendation not in (None, "accept"))


def test_only_the_scan_that_is_bad_is_named():
    study = concluded(ACCEPT, (RESCAN, HIGH_B))
    assert at_fault(study) == [("dwi", 4)]
    assert "series 4" in study.advice[0].text


def test_a_sound_dwi_is_not_blamed_for_its_t2():
    study = concluded(UNJUDGED, t2s=[RUINED_T2])
    assert (study.recommendation, at_fault(study)) == ("rescan", [("t2", 1)])
    assert [step.text[:16] for step in study.advice] == ["Repeat series 1:"]


def test_a_t2s_verdict_and_step_come_before_any_dwi():
    study = concluded(t2s=[RUINED_T2])
    assert (study.state, study.recommendation, study.t2_checks[0].recommendation) == (
        "waiting_for_dwi",
        None,
        "rescan",
    )
    assert study.advice == study.t2_checks[0].advice != []


@pytest.mark.parametrize(("t2s", "read"), [([RUINED_T2, of_t2()], 2), ([of_t2(), RUINED_T2], 1)])
def test_the_better_t2_is_paired_and_read(t2s, read):
    study = concluded(ACCEPT, t2s=t2s)
    assert (study.recommendation, study.at_fault) == ("accept", [])
    assert study.assessments[0].t2_series_uid == study.t2_checks[read - 1].series_uid
    assert study.comparison[-1].text == f"Read series {read} as the T2."


def test_the_frame_of_reference_goes_before_quality():
    study = concluded(UNJUDGED, t2s=[(of_t2(), {"FrameOfReferenceUID": "1.2.3"}), RUINED_T2])
    assert study.assessments[0].t2_series_uid == study.t2_checks[1].series_uid
    assert (study.recommendation, at_fault(study)) == ("review", [("t2", 2)])
    assert study.advice[0].text.startswith("Repeat series 2:")


def test_a_thick_t2_never_stands_in_for_a_ruined_one():
    thick = {"geometry": {"shape": (14, 4, 4), "spacing_mm": (7, 8, 6)}}
    assert concluded(UNJUDGED, t2s=[RUINED_T2, (of_t2(), thick)]).recommendation == "rescan"


def test_a_repeat_on_its_way_is_mentioned():
    assert codes(concluded(RESCAN, None).advice) == ["repeat_arriving"]


def test_each_scanner_sees_the_verdict_on_its_own_scans():
    study = concluded(RESCAN, ACCEPT)
    moved = [
        each.model_copy(update={"scanner": name}) for each, name in zip(study.assessments, "AB", strict=True)
    ]
    study = study.model_copy(update={"assessments": moved, "scanners": ["A", "B"]})
    assert [seen_from(study, name).recommendation for name in "AB"] == ["rescan", "accept"]


def test_a_missed_essential_matters_only_where_the_scanner_usually_meets_it():
    assert concluded((ACCEPT, THICK)).recommendation == "accept"
    study = concluded((ACCEPT, THICK), usual=lambda scan: ["dwi_thickness"])
    assert (study.recommendation, at_fault(study)) == ("review", [("dwi", 3)])
    assert (codes(study.reasons), codes(study.advice)) == (["essential_missed"], ["check_protocol"])


@pytest.mark.parametrize(("series", "missing"), [(t2, "dwi"), (dwi, "t2")])
def test_a_waiting_study_says_for_what_and_then_gives_up_with_a_step(series, missing):
    plan = Study(series()).plan
    waiting, late = (study_document(plan, {}, Circumstances(timed_out=out)) for out in (False, True))
    assert (waiting.state, waiting.recommendation) == (f"waiting_for_{missing}", None)
    assert missing.upper() in waiting.reasons[0].text
    assert (late.state, late.recommendation, codes(late.reasons)) == (
        "assessed",
        "cannot_assess",
        [f"no_{missing}"],
    )
    assert missing.upper() in late.advice[0].text


def test_a_wholly_damaged_series_is_asked_for_again():
    study = study_document(Study(t2(), dwi(PixelData=bytes(2))).plan, {}, Circumstances())
    assert study.advice[0].text.startswith("Send series 3 from the console again")


def test_an_ignored_study_raises_no_alarm_however_long_it_waits():
    study = study_document(Study(t2(BodyPartExamined="KNEE")).plan, {}, Circumstances(timed_out=True))
    assert (study.state, study.recommendation) == ("ignored", None)
