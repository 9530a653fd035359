"""How verdicts become a study's state, recommendation and series at fault."""

import pytest

from prostate_qc.assess.exam import seen_from
from prostate_qc.assess.study import Circumstances, Progress, study_document
from prostate_qc.results import AttemptState
from tests.harness.series import Study, dwi, t2
from tests.unit.assess.verdicts import FAILED, codes, concluded, of_dwi, of_t2

HIGH_B, THICK = {"b_values": [1400]}, {"SliceThickness": 5}
GOT_UP = {"FrameOfReferenceUID": "1.2.3"}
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


def test_a_slip_is_mended_by_a_repeat_with_the_usual_protocol():
    usual = {"usual": lambda scan: ["dwi_thickness"]}
    for attempts, read in [([(ACCEPT, THICK), of_dwi(1.5)], 4), ([of_dwi(1.5), (ACCEPT, THICK)], 3)]:
        study = concluded(*attempts, **usual)
        assert (study.recommendation, study.comparison[-1].text) == ("accept", f"Read series {read}.")


def test_a_high_b_of_its_own_makes_up_for_the_usual_calculated_one():
    usual = {"usual": lambda scan: ["dwi_high_b"]}
    assert concluded(ACCEPT, **usual).recommendation == "review"
    assert concluded(ACCEPT, (ACCEPT, HIGH_B), **usual).recommendation == "accept"


def test_a_move_hides_no_scan_that_is_still_to_be_repeated():
    study = concluded(RESCAN, (RESCAN, HIGH_B), ACCEPT)
    moved = [
        each.model_copy(update={"scanner": name}) for each, name in zip(study.assessments, "AAB", strict=True)
    ]
    study = study.model_copy(update={"assessments": moved, "scanners": ["A", "B"], "scanner": "B"})
    seen = seen_from(study, "B")
    assert (seen.recommendation, at_fault(seen)) == ("rescan", [("dwi", 4)])


def test_a_t2_that_was_mended_after_he_got_up_calls_for_the_dwi():
    study = concluded(UNJUDGED, t2s=[RUINED_T2, (of_t2(), GOT_UP)])
    assert (study.recommendation, codes(study.advice)) == ("review", ["repeat_dwi"])
    assert "series 3" in study.advice[0].text


@pytest.mark.parametrize("attempts", [[], [RESCAN]])
def test_a_ruined_t2_after_he_got_up_is_named_before_the_next_dwi(attempts):
    study = concluded(*attempts, t2s=[of_t2(), (RUINED_T2, GOT_UP)])
    assert study.advice[0].text.startswith("Repeat series 2:")
    assert "use_earlier" not in codes(concluded(*attempts, t2s=[of_t2(), RUINED_T2]).advice)


def test_wide_t2s_are_all_judged_whichever_is_paired():
    wide = {"geometry": {"spacing_mm": (16, 19, 3)}}
    plan = Study(t2(1, **wide), t2(2, **wide), dwi(3)).plan
    ruined = plan.with_verdicts({plan.attempts[0].t2.series_uid: "rescan"})
    assert ruined.attempts[0].t2.series_uid != plan.attempts[0].t2.series_uid
    assert [[each.series_number for each in one.t2s] for one in (plan, ruined)] == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    "first", [of_dwi(faults=["unreadable_image"]), of_dwi(8, faults=["unreadable_image"])]
)
def test_a_damaged_repeat_is_the_series_to_send_again(first):
    plan = Study(t2(1), dwi(3), dwi(4, PixelData=bytes(2))).plan
    progress = {plan.t2s[0].key: of_t2(), plan.attempts[0].key: first}
    study = study_document(plan, progress, Circumstances())
    resends = [step for step in study.advice if step.code == "resend"]
    assert resends == study.advice[:1] and "series 4" in resends[0].text


def test_a_repeat_that_came_in_part_is_not_counted_as_fruitless():
    assert "refer_to_radiologist" not in codes(
        concluded(RESCAN, of_dwi(match=0.1, faults=["cut_short"]), RESCAN).advice
    )


def test_of_a_scan_in_several_series_the_one_with_a_hole_is_asked_for():
    weighted = dwi(4, [800])
    plan = Study(t2(1), dwi(3, [50]), weighted[:5] + weighted[6:]).plan
    progress = {plan.t2s[0].key: of_t2(), plan.attempts[0].key: of_dwi(faults=["missing_slice"])}
    (step,) = study_document(plan, progress, Circumstances()).advice
    assert step.text.startswith("Send all of series 4 from")
