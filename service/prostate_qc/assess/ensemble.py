"""AutoIQ's classifier: three linear SVMs with Platt probabilities, stacked by a logistic regression.

A linear SVM under Platt's sigmoid is itself a logistic function of the factors, so the fitted ensemble is
four sets of coefficients. Applying it needs numpy alone; scikit-learn is loaded only to fit.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.volume import Array
from prostate_qc.results import Value

FOLDS = 5  # as in AutoIQ's paper
MIN_PER_CLASS = FOLDS  # so that every fold holds both classes
FACTOR_COLUMNS = {"segmentation": [0], "registration": [1], "combined": [0, 1]}
MODELS = (*FACTOR_COLUMNS, "ensemble")
Labels = NDArray[np.bool_]
Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


class Logistic(Value):
    weights: list[float]
    intercept: float

    def __call__(self, features: Array) -> Array:
        return (1 + np.tanh((features @ self.weights + self.intercept) / 2)) / 2


class Ensemble(Value):
    segmentation: Logistic
    registration: Logistic
    combined: Logistic
    stack: Logistic

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read an ensemble from its JSON file."""
        return cls.model_validate_json(path.read_bytes())

    @property
    def version(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    def probability(self, segmentation_factor: float, registration_factor_mm: float) -> float:
        """Give the probability that the distortion is severe."""
        return float(self.probabilities(np.array([[segmentation_factor, registration_factor_mm]]))[0, -1])

    def probabilities(self, factors: Array) -> Array:
        """Turn factors (n, 2) into the probability (n, 4) that each of `MODELS` gives."""
        base = np.column_stack([getattr(self, name)(factors[:, at]) for name, at in FACTOR_COLUMNS.items()])
        return np.column_stack([base, self.stack(base)])


def fit_ensemble(factors: ArrayLike, severe: ArrayLike, patients: Sequence[str] | None = None) -> Ensemble:
    """Fit to factors (n, 2). The sigmoids and the stack see only scores of patients that an SVM did not."""
    from sklearn.linear_model import LogisticRegression

    features, labels = np.asarray(factors, float), np.asarray(severe, bool)
    splits = patient_folds(labels, patients)
    base, held_out = {}, []
    for name, columns in FACTOR_COLUMNS.items():
        chosen = features[:, columns]
        scores = np.empty(len(labels))
        for train, test in splits:
            weights, intercept = _svm(chosen[train], labels[train])
            scores[test] = chosen[test] @ weights + intercept
        sigmoid = _platt(scores, labels)
        held_out.append(sigmoid(scores[:, None]))
        weights, intercept = _svm(chosen, labels)
        slope = sigmoid.weights[0]
        base[name] = Logistic(weights=list(slope * weights), intercept=slope * intercept + sigmoid.intercept)
    stack = LogisticRegression(class_weight="balanced").fit(np.column_stack(held_out), labels)
    return Ensemble(**base, stack=Logistic(weights=list(stack.coef_[0]), intercept=stack.intercept_[0]))


def cross_validate(factors: Array, severe: Labels, patients: Sequence[str]) -> tuple[Array, list[Fold]]:
    """Give each case's probabilities (n, 4) from an ensemble fitted without its patient, and the folds."""
    splits = patient_folds(severe, patients)
    probabilities = np.empty((len(severe), len(MODELS)))
    for train, test in splits:
        ensemble = fit_ensemble(factors[train], severe[train], [patients[index] for index in train])
        probabilities[test] = ensemble.probabilities(factors[test])
    return probabilities, splits


def patient_folds(severe: Labels, patients: Sequence[str] | None, seed: int = 0) -> list[Fold]:
    """Make five (train, test) splits that keep each patient whole and the classes in proportion."""
    from sklearn.model_selection import StratifiedGroupKFold

    groups = np.arange(len(severe)) if patients is None else np.asarray(patients)
    counts = [len(set(groups[severe == label])) for label in (False, True)]
    if min(counts) < MIN_PER_CLASS:
        raise ProstateQCError(
            f"Fitting the ensemble needs {MIN_PER_CLASS} patients of each class in every training split; "
            f"one has {counts[0]} acceptable and {counts[1]} severe. Add labelled cases."
        )
    return list(StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed).split(severe, severe, groups))


def _svm(features: Array, labels: Labels) -> tuple[Array, float]:
    """A class-balanced SVM fitted on standardised features, as weights and intercept on the raw ones."""
    from sklearn.svm import SVC

    mean, deviation = features.mean(0), np.maximum(features.std(0), 1e-9)
    svm = SVC(kernel="linear", class_weight="balanced").fit((features - mean) / deviation, labels)
    weights = svm.coef_[0] / deviation
    return weights, float(svm.intercept_[0] - weights @ mean)


def _platt(scores: Array, labels: Labels) -> Logistic:
    """Platt's sigmoid, class-balanced. His softened targets keep it finite when classes do not overlap."""
    from sklearn.linear_model import LogisticRegression

    target = np.where(labels, (labels.sum() + 1) / (labels.sum() + 2), 1 / ((~labels).sum() + 2))
    twice, classes = np.tile(scores, 2)[:, None], np.repeat([True, False], len(scores))
    weights = np.stack([target, 1 - target]) / np.where(labels, labels.mean(), 1 - labels.mean())
    fit = LogisticRegression(C=1e6).fit(twice, classes, sample_weight=weights.ravel())
    return Logistic(weights=list(fit.coef_[0]), intercept=fit.intercept_[0])
