"""How findings become a study's state, recommendation, comparison and advice."""

import pytest

from prostate_qc.assess.advice import DEFAULT_REMEDIES
from prostate_qc.assess.study import Circumstances, Progress, study_document
from prostate_qc.results import AttemptState, Displacement, DwiVerdict, Note, Remedy
from tests.harness.series import Study, dwi, t2

AP, LR = "anterior-posterior", "left-right"
GEOMETRY = {"geometry": {"shape": (3, 4, 4)}}
RESOLVE, NON_EPI, HIGH_B = {"SequenceName": "*re_b50t"}, {"ScanningSequence": "SE"}, {"b_values": [1400]}
FAILED = Progress("", AttemptState.FAILED, DwiVerdict(reasons=[Note(code="crashed", text="It crashed.")]))


def found(recommendation, warp_mm=8.0, cause="rectal_gas", phase=AP, reason="severe_distortion"):
    finding = DwiVerdict(
        recommendation=recommendation,
        displacement=Displacement(local_p95_mm=warp_mm),
        cause=cause,
        phase_direction=phase,
        reasons=[Note(code=reason, text="")],
    )
    return Progress("", AttemptState.ASSESSED, finding)


def concluded(*attempts, remedies=DEFAULT_REMEDIES):
    """Each attempt is an outcome, or an outcome and the attributes of its series."""
    attempts = [each if isinstance(each, tuple) else (each, {}) for each in attempts]
    plan = Study(t2(**GEOMETRY), *(dwi(n, **GEOMETRY, **how) for n, (_, how) in enumerate(attempts, 3))).plan
    outcomes = {
        attempt.key: Progress(attempt.key, outcome.state, outcome.verdict)
        for attempt, (outcome, _) in zip(plan.attempts, attempts, strict=True)
        if outcome
    }
    return study_document(plan, outcomes, Circumstances(remedies=lambda _: remedies))


def advice(*attempts, **options):
    return [note.code for note in concluded(*attempts, **options).assessments[-1].advice]


@pytest.mark.parametrize(
    ("attempts", "state", "recommendation"),
    [
        ([found("rescan"), found("accept")], "assessed", "accept"),
        ([found("accept"), found("rescan")], "assessed", "accept"),
        ([found("cannot_assess"), found("rescan")], "assessed", "rescan"),
        ([found("accept"), (found("rescan"), HIGH_B)], "assessed", "rescan"),
        ([found("review"), (found("rescan"), HIGH_B), (found("accept"), HIGH_B)], "assessed", "review"),
        ([found("rescan"), None], "receiving", "rescan"),
        ([found("accept"), (None, HIGH_B)], "receiving", None),
        ([Progress("", AttemptState.PROCESSING)], "processing", None),
        ([FAILED], "failed", None),
        ([FAILED, found("accept")], "assessed", "accept"),
        ([found("accept"), (FAILED, HIGH_B)], "failed", None),
        ([found("rescan"), (FAILED, HIGH_B)], "failed", "rescan"),
    ],
)
def test_the_best_of_a_purpose_and_the_worse_of_the_purposes_count(attempts, state, recommendation):
    study = concluded(*attempts)
    assert (study.state, study.recommendation) == (state, recommendation)
    assert bool(study.reasons) == (state == "failed")
    deciding = [each.recommendation for each in study.assessments if each.id == study.deciding_assessment_id]
    assert deciding == ([recommendation] if recommendation else [])


@pytest.mark.parametrize(("series", "missing"), [(t2, "dwi"), (dwi, "t2")])
def test_a_waiting_study_says_for_what_and_then_gives_up(series, missing):
    plan = Study(series()).plan
    waiting, late = (study_document(plan, {}, Circumstances(timed_out=out)) for out in (False, True))
    assert (waiting.state, waiting.recommendation) == (f"waiting_for_{missing}", None)
    assert missing.upper() in waiting.reasons[0].text
    assert (late.state, late.recommendation, late.reasons[0].code) == (
        "assessed",
        "cannot_assess",
        f"no_{missing}",
    )


def test_an_ignored_study_raises_no_alarm_however_long_it_waits():
    study = study_document(Study(t2(BodyPartExamined="KNEE")).plan, {}, Circumstances(timed_out=True))
    assert (study.state, study.recommendation) == ("ignored", None)


def test_attempts_are_compared_and_the_best_is_named():
    texts = [note.text for note in concluded(found("rescan", 7.8), found("accept", 2.1)).comparison]
    assert texts == ["The warp was 7.8 mm, now 2.1 mm.", "Read series 4."]
    assert (
        concluded(found("rescan", 6), found("rescan", 9)).comparison[-1].text
        == "Read series 3, the best so far."
    )


def test_the_advice_names_the_phase_direction_to_leave():
    assert f"from {LR} to {AP}" in concluded(found("rescan", phase=LR)).assessments[0].advice[1].text


@pytest.mark.parametrize(
    ("attempts", "codes"),
    [
        ([found("accept")], []),
        ([found("rescan")], ["empty_rectum", "swap_phase"]),
        ([found("review")], ["empty_rectum", "swap_phase"]),
        ([found("rescan", cause="unclear")], ["reshim", "swap_phase"]),
        ([found("rescan", cause="implant")], ["refer_to_radiologist"]),
        ([found("review", cause="motion")], ["check_motion"]),
        ([found("review", cause="unclear", reason="bulk_shift")], ["check_motion"]),
        ([found("rescan", cause="coverage")], ["extend_coverage"]),
        ([found("review", cause="coverage", reason="t2_cuts_gland")], ["extend_t2"]),
        ([found("review", cause="coverage", reason="missing_slice")], ["resend"]),
        ([found("cannot_assess", None, reason="no_gland")], ["check_gland"]),
        ([found("cannot_assess", None, reason="dwi_mismatch")], ["check_images"]),
        ([found("rescan"), found("rescan")], ["swap_phase"]),
        ([found("rescan"), found("rescan", phase=LR)], ["empty_rectum"]),
        ([found("rescan", 14), found("rescan", 11), found("rescan", 8, phase=LR)], ["refer_to_radiologist"]),
        ([found("accept", 2), found("rescan")], ["use_earlier"]),
    ],
)
def test_advice_fits_the_cause_and_what_was_tried(attempts, codes):
    assert advice(*attempts) == codes


@pytest.mark.parametrize(
    ("attributes", "codes"),
    [
        ({}, ["multi_shot", "non_epi"]),
        (RESOLVE, ["non_epi", "lower_field"]),
        (NON_EPI, ["lower_field"]),
        (NON_EPI | {"MagneticFieldStrength": 1.5}, ["refer_to_radiologist"]),
    ],
)
def test_no_readout_or_field_in_use_is_advised(attributes, codes):
    assert advice((found("rescan", cause="implant"), attributes), remedies=list(Remedy)) == codes


def test_it_stops_asking_after_two_repeats_without_gain():
    def after(*warps_mm):
        return advice(*(found("rescan", warp_mm) for warp_mm in warps_mm), remedies=list(Remedy))

    assert after(8, 8.4, 7.5) == ["refer_to_radiologist"]
    assert after(8, 8.4, 6) == ["swap_phase", "multi_shot"]


def test_only_what_the_scanner_has_is_advised():
    assert advice(found("rescan"), remedies=[Remedy.NON_EPI]) == ["non_epi"]
