"""Shares with their intervals, ROC curves and agreement. scikit-learn loads at first use."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from prostate_qc.results import Value

Truth = NDArray[np.bool_]
Z_95 = 1.959964
FIRM_WITHIN = 0.1  # our own choice: a share is firm once its interval is no wider than ±10 points


class Share(Value):
    """`count` of `of`, with Wilson's 95 % interval. All three figures are null where `of` is 0."""

    count: int
    of: int
    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def true_of(cls, answers: ArrayLike) -> Self:
        """Find the share of answers that are true."""
        count, of = int(np.sum(answers)), int(np.size(answers))
        if not of:
            return cls(count=0, of=0)
        centre, half = _wilson(count / of, of)
        return cls(
            count=count, of=of, value=count / of, low=max(centre - half, 0), high=min(centre + half, 1)
        )

    def more_for_firm(self) -> int:
        """Count the further cases after which the interval is firm, if the share stays near what it is."""
        expected = (self.count + 2) / (
            self.of + 4
        )  # Agresti and Coull's, which few cases pull towards a half
        return next(
            more for more in range(100) if _wilson(expected, max(self.of + more, 1))[1] <= FIRM_WITHIN
        )


class Accuracy(Value):
    sensitivity: Share = Field(description="Of the scans that readers put in the worse class")
    specificity: Share
    kappa: float | None = Field(description="Cohen's, with the readers' consensus")

    @classmethod
    def of(cls, worse: Truth, called: Truth) -> Self:
        """Compare the scans that were `called` worse with those that are."""
        return cls(
            sensitivity=Share.true_of(called[worse]),
            specificity=Share.true_of(~called[~worse]),
            kappa=kappa(worse.tolist(), called.tolist()),
        )


class Roc(Value):
    auc: float
    points: list[tuple[float, float]] = Field(description="1 − specificity, and sensitivity")


def roc(worse: Truth, scores: ArrayLike) -> Roc | None:
    """Draw the curve of scores that are higher for worse scans. None without both classes.

    A report draws one for every check, for which scikit-learn's would take longer than all the rest.
    """
    if worse.all() or not worse.any():
        return None
    values = np.asarray(scores, float)
    cuts = [np.inf, *np.unique(values)[::-1]]
    false, true = (1 - np.sort(values[kind]).searchsorted(cuts) / kind.sum() for kind in (~worse, worse))
    return Roc(auc=np.trapezoid(true, false), points=np.column_stack([false, true]).round(3).tolist())


def kappa(
    first: Sequence[object], second: Sequence[object], scale: Sequence[int] | None = None
) -> float | None:
    """Compute Cohen's kappa, with linear weights on a `scale`. None where only one answer was ever given."""
    from sklearn.metrics import cohen_kappa_score

    if len({*first, *second}) < 2:
        return None
    return float(cohen_kappa_score(first, second, labels=scale, weights="linear" if scale else None))


def _wilson(share: float, cases: int) -> tuple[float, float]:
    """Give the centre and half the width. SciPy's takes only whole counts, and so cannot look ahead."""
    pull = Z_95**2 / cases
    half = Z_95 * math.sqrt(share * (1 - share) / cases + pull / (4 * cases))
    return (share + pull / 2) / (1 + pull), half / (1 + pull)
