"""How well probabilities of the worse class match labels."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from prostate_qc.imaging.volume import Array
from prostate_qc.results import Value


class Scores(Value):
    """A scan is called worse above a probability of 0.5. `recall` is the sensitivity to the worse class."""

    accuracy: float
    balanced_accuracy: float
    recall: float
    specificity: float
    precision: float
    f1: float
    auc: float

    @classmethod
    def of(cls, worse: NDArray[np.bool_], probability: Array) -> Self:
        """Score probabilities against labels, which must hold both classes."""
        called = probability > 0.5
        hits, recall, specificity = (called & worse).sum(), called[worse].mean(), 1 - called[~worse].mean()
        better = np.sort(probability[~worse])
        below = (
            better.searchsorted(probability[worse]) + better.searchsorted(probability[worse], "right")
        ) / 2
        return cls(
            accuracy=(called == worse).mean(),
            balanced_accuracy=(recall + specificity) / 2,
            recall=recall,
            specificity=specificity,
            precision=hits / max(called.sum(), 1),
            f1=2 * hits / (called.sum() + worse.sum()),
            auc=below.mean() / len(better),
        )
