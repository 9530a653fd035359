import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from prostate_qc.site.commissioning.statistics import Accuracy, Share, roc


def share(count, of):
    return Share.true_of(np.arange(of) < count)


@pytest.mark.parametrize(("count", "of"), [(0, 3), (7, 9), (40, 40)])
def test_the_interval_is_wilsons(count, of):
    found = share(count, of)
    assert (found.low, found.high) == pytest.approx(
        binomtest(count, of).proportion_ci(method="wilson"), abs=1e-6
    )


def test_the_further_cases_make_the_interval_firm():
    more = share(16, 20).more_for_firm()
    then = share(round(0.75 * (20 + more)), 20 + more)
    assert then.high - then.low == pytest.approx(0.2, abs=0.005)
    assert (share(90, 100).more_for_firm(), share(0, 0).more_for_firm()) == (0, 93)


def test_one_class_gives_no_figure_rather_than_a_wrong_one():
    none = np.zeros(4, bool)
    found = Accuracy.of(none, none)
    assert (found.sensitivity.value, found.specificity.value, found.kappa) == (None, 1, None)
    assert roc(none, [1, 2, 3, 4]) is None


def test_the_area_under_the_curve_is_scikit_learns_also_with_ties():
    rng = np.random.default_rng(0)
    worse = rng.random(60) < 0.3
    scores = rng.integers(0, 5, 60) + worse
    assert roc(worse, scores).auc == pytest.approx(roc_auc_score(worse, scores))
