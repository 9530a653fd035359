import pytest

from prostate_qc.assess.pi_qual import worksheet
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.results import CheckResult, Verdict
from tests.harness.series import Study, dwi, t2


def verdict(role, statuses):
    """Every check of the role passes, but those that bear on a point in `statuses`."""
    checks = [check for check in catalogue().values() if check.role == role]
    return Verdict(
        checks=[
            CheckResult(
                code=check.code,
                text="",
                status=next((statuses[p] for p in check.pi_qual if p in statuses), "pass"),
            )
            for check in checks
        ]
    )


def sheet(b_values=(50, 800, 1400), thickness_mm=3, *, has_second_plane=True, **statuses):
    plan = Study(t2(SliceThickness=thickness_mm), dwi(b_values=b_values)).plan
    scans = (plan.t2s[0], verdict("t2", statuses)), [(plan.attempts[0], verdict("dwi", statuses))]
    return worksheet(*scans, has_second_plane=has_second_plane)


@pytest.mark.parametrize(
    ("case", "scores"),
    [
        ({}, (4, 4, 3)),
        ({"t2_artefacts": "marginal"}, (4, 4, 3)),
        ({"thickness_mm": 4}, (0, 4, 1)),
        ({"has_second_plane": False}, (None, 4, None)),
        ({"b_values": (50, 800)}, (4, None, None)),
        ({"b_values": (50, 1400)}, (4, 0, 1)),
        ({"b_values": (50, 800), "thickness_mm": 4}, (0, None, 1)),
        ({"dwi_match": "not_judged"}, (4, None, None)),
    ],
)
def test_a_score_is_null_only_where_an_unjudged_item_would_matter(case, scores):
    found = sheet(**case)
    assert (found.t2, found.dwi, found.score) == scores


@pytest.mark.parametrize(
    "point",
    ["t2_signal", "t2_structures", "t2_artefacts", "dwi_signal", "dwi_adc", "dwi_artefacts", "dwi_match"],
)
def test_each_point_is_lost_by_a_check_that_fails(point):
    found = sheet(**{point: "fail"})
    assert {item.code: item.met for item in found.items}[point] is False
    assert found.score < 3
