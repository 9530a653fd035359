from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prostate_qc.assess.criteria import default_criteria
from prostate_qc.assess.ensemble import Logistic
from prostate_qc.assess.policy import judge, judge_t2
from prostate_qc.assess.prototypes import PrototypeSet, Support
from prostate_qc.plan.scans import MAY_BE_CUT
from prostate_qc.results import Displacement, Limits, Note
from tests.unit.assess.verdicts import CRITERIA, checked, measured


def refitted(intercept, resembles):
    """A site whose ensemble always gives one answer, and whose prototypes put the scan in one class."""
    ensemble = CRITERIA.ensemble.model_copy(
        update={"stack": Logistic(weights=[0, 0, 0], intercept=intercept)}
    )
    classes = ("acceptable", "severe")
    support = [Support(assessment_id=c, label=c, embedding=[c == resembles, c != resembles]) for c in classes]
    prototypes = PrototypeSet(
        task="distortion", classes=classes, version="1", model_version="", support=support
    )
    return replace(CRITERIA, ensemble=ensemble, prototype_sets={"distortion": prototypes})


@pytest.mark.parametrize(
    ("scan", "recommendation", "code"),
    [
        (measured(), "accept", "distortion_acceptable"),
        (measured(bulk=None), "accept", "distortion_acceptable"),
        (measured(4), "review", "moderate_distortion"),
        (measured(5), "rescan", "severe_distortion"),
        (measured(2, posterior=5), "review", "posterior_distortion"),
        (measured(4.2, posterior=7), "rescan", "posterior_distortion"),
        (measured(2.5, doubt=4), "review", "uncertain"),
        (measured(6, doubt=5), "review", "uncertain"),
        (measured(7.7, doubt=3.9, b_value_disagreement_mm=7), "review", "uncertain"),
        (measured(7.7, doubt=2.5, b_value_disagreement_mm=7), "rescan", "severe_distortion"),
        (measured(bulk=30), "review", "bulk_shift"),
        (measured(uncovered_fraction=0.06), "review", "gland_not_covered"),
        (measured(uncovered_fraction=0.9, match=0.1), "rescan", "gland_not_covered"),
        (measured(signal_fault_ml=0.5), "review", "signal_fault"),
        (measured(segmentation_factor=None), "review", "no_dwi_outline"),
        (measured(match=0.1), "cannot_assess", "dwi_mismatch"),
    ],
)
def test_each_rule(scan, recommendation, code):
    finding = judge(scan, [], CRITERIA)
    assert (finding.recommendation, finding.reasons[0].code) == (recommendation, code)


def test_figures_of_a_dwi_that_shows_something_else_are_null():
    finding = judge(measured(match=0.1), [], CRITERIA)
    assert finding.displacement == Displacement()
    assert finding.rescan_probability is None


def test_a_warp_is_not_judged_against_an_unfit_t2():
    verdict = judge(measured(9), [], CRITERIA, is_t2_fit=False)
    assert (verdict.recommendation, verdict.reasons[0].code) == ("review", "t2_unfit")
    assert {check.status for check in verdict.checks} == {"not_judged"}
    assert verdict.displacement == Displacement()


def test_images_that_may_not_have_arrived_are_no_reason_to_scan_again():
    verdict = judge(measured(uncovered_fraction=0.2), [Note(code="cut_short", text="…")], CRITERIA)
    assert (verdict.recommendation, [reason.code for reason in verdict.reasons]) == ("review", ["cut_short"])


def test_a_series_with_a_fault_is_not_accepted():
    assert judge(measured(), [Note(code="missing_slice", text="…")], CRITERIA).recommendation == "review"


@given(st.floats(5, 30))
def test_nothing_a_site_refits_accepts_a_severe_warp(warp_mm):
    lenient = refitted(-20, "acceptable")
    assert judge(measured(warp_mm), [], lenient).recommendation == "rescan"
    assert judge(measured(1, posterior=warp_mm), [], lenient).recommendation != "accept"


@pytest.mark.parametrize(
    ("site", "code"),
    [(refitted(20, "acceptable"), "ensemble_disagrees"), (refitted(-20, "severe"), "prototypes_disagree")],
)
def test_evidence_that_disagrees_gives_review(site, code):
    finding = judge(measured(), [], site)
    assert (finding.recommendation, finding.reasons[0].code) == ("review", code)


def test_a_sites_own_limits_move_the_verdict_and_the_ensemble_with_it():
    site = replace(default_criteria(limits=Limits(acceptable_mm=9, severe_mm=15)), prototype_sets={})
    assert judge(measured(7), [], site).recommendation == "accept"


@pytest.mark.parametrize(
    ("coverage", "outcome"), [("pass", ("accept", "t2_acceptable")), ("fail", ("review", "cut_short"))]
)
def test_a_t2s_broken_transfer_matters_only_if_the_gland_is_not_covered(coverage, outcome):
    verdict = judge_t2([checked("t2_cuts_gland", coverage)], [Note(code=MAY_BE_CUT, text="…")], Limits())
    assert (verdict.recommendation, verdict.reasons[0].code) == outcome
