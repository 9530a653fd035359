import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from prostate_qc.assess.ensemble import Ensemble, cross_validate, fit_ensemble, patient_folds
from prostate_qc.errors import ProstateQCError


def cases(count, separation, seed=0):
    rng = np.random.default_rng(seed)
    severe = np.arange(count) % 4 == 0
    factors = (rng.normal(4, 1, (count, 2)) + separation * severe[:, None]) * [0.1, 1.0]
    return factors, severe, [f"P{index // 3}" for index in range(count)]


def test_the_stack_beats_either_factor_and_nears_the_optimum():
    ensemble = fit_ensemble(*cases(300, 1.5))
    factors, severe, _ = cases(4000, 1.5, seed=1)
    segmentation, registration, _, stack = (
        roc_auc_score(severe, column) for column in ensemble.probabilities(factors).T
    )
    assert stack > max(segmentation, registration) + 0.05
    assert stack == pytest.approx(0.933, abs=0.015)  # Φ(1.5), for two unit Gaussians 1.5·√2 apart


def test_the_rare_class_weighs_as_much_as_the_common_one():
    factors, severe, _ = cases(4000, 1.5, seed=1)
    called = fit_ensemble(*cases(300, 1.5)).probabilities(factors)[:, -1] > 0.5
    assert called[severe].mean() == pytest.approx((~called[~severe]).mean(), abs=0.1)


def test_separable_classes_fit_and_survive_json():
    ensemble = fit_ensemble(*cases(40, 20))
    again = Ensemble.model_validate_json(ensemble.model_dump_json())
    assert again.version == ensemble.version != fit_ensemble(*cases(40, 2)).version
    assert again.probability(0.4, 4) < 0.2 < 0.8 < again.probability(1e6, 1e6)


def test_cross_validation_keeps_patients_whole_and_finds_nothing_in_noise():
    factors, severe, patients = cases(200, 0)
    probabilities, folds = cross_validate(factors, severe, patients)
    for train, test in folds:
        assert not {patients[index] for index in train} & {patients[index] for index in test}
    assert roc_auc_score(severe, probabilities[:, -1]) < 0.62


def test_too_few_patients_are_refused():
    with pytest.raises(ProstateQCError, match="20 acceptable and 0 severe"):
        patient_folds(np.zeros(20, bool), None)
