"""The control charts on simulated scanners. `pytest -s` prints the figures that the manual gives."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from prostate_qc.site.commissioning.drift import chances
from prostate_qc.site.commissioning.rank_chart import LEAST_BASELINE, WINDOW, critical, flagged

PATIENTS_DIFFER, LEFT = 0.2, 0.7
SHAPES = [
    lambda rng, count: rng.normal(size=count),
    lambda rng, count: rng.lognormal(0, 1.5, count),
    lambda rng, count: rng.exponential(size=count) * (rng.random(count) < 0.2),
]


def signal_over_noise(rng, steady, failing):
    return rng.normal(1, PATIENTS_DIFFER, steady + failing) * np.repeat([1, LEFT], [steady, failing])


@pytest.mark.parametrize("baseline", [20, 57])
def test_the_limit_is_that_of_the_exact_test(baseline):
    def chance_of(statistic):
        window = np.clip(statistic - baseline * np.arange(WINDOW), 0, baseline) - 0.5 + np.arange(WINDOW) / 99
        return mannwhitneyu(window, np.arange(baseline), alternative="greater", method="exact").pvalue

    least = critical(baseline, 1e-4)
    assert chance_of(least) <= 1e-4 < chance_of(least - 1)


@pytest.mark.parametrize(("steady", "least_within_ten"), [(30, 0.7), (100, 0.9)])
def test_a_loss_of_signal_is_flagged_within_ten_exams(steady, least_within_ten):
    rng, chance = np.random.default_rng(steady), chances()["dwi_noise"]
    runs = np.array([flagged(-signal_over_noise(rng, steady, 40), chance)[steady:] for _ in range(1000)])
    delays = np.where(runs.any(1), runs.argmax(1) + 1, 99)
    print(
        f"\nAfter {steady} steady exams: median {np.median(delays):.0f} exams, within ten "
        f"{np.mean(delays <= 10):.1%}, within 15 {np.mean(delays <= 15):.1%}, "
        f"still flagged after 40 {runs[:, -1].mean():.1%}"
    )
    assert np.mean(delays <= 10) > least_within_ten
    assert runs[:, -1].mean() > least_within_ten


def test_steady_scanners_raise_under_one_alarm_in_a_thousand_exams_over_all_charts():
    rng, scanners, exams, alarms = np.random.default_rng(0), 100, 300, 0
    for _ in range(scanners):
        for number, chance in enumerate(chances().values()):
            flags = flagged(SHAPES[number % len(SHAPES)](rng, exams), chance)
            alarms += np.sum(flags[1:] & ~flags[:-1])
    charted = scanners * (exams - LEAST_BASELINE - WINDOW + 1)
    print(f"\n{alarms} false alarms in {charted} exams, on {len(chances())} charts")
    assert alarms < charted / 1000


def test_a_gain_is_no_drift_and_a_flag_clears_after_a_repair():
    steady = np.random.default_rng(1).normal(size=200)
    assert not flagged(steady - 5 * (np.arange(200) > 100), 1e-4).any()
    flags = flagged(steady + 5 * (abs(np.arange(200) - 120) < 20), 1e-4)
    assert (flags[100], flags[110:140].all(), flags[-30:].any()) == (False, True, False)
