"""A control chart that assumes no distribution: the last ten exams are ranked against a baseline.

Most checks are skewed, and many are zero on most exams, so limits from a mean and a deviation would cry wolf.
The statistic is Mann and Whitney's U, whose chances are the same for any distribution.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from prostate_qc.imaging.volume import Array

WINDOW = 10
LEAST_BASELINE, FULL_BASELINE = 20, 100  # beyond 100 exams a baseline adds almost no power
CLEARS_ABOVE = 0.25  # the chance of a window as bad; far above that of a flag, so that none flickers


def flagged(values: Array, chance: float) -> NDArray[np.bool_]:
    """Say after each exam whether a flag stands. Higher values are worse.

    A flag is raised by a window that ranks so badly that a steady scanner has at most `chance` of it. The
    baseline is the exams before the window, up to the first hundred, and does not grow under a flag.
    """
    flags = np.zeros(len(values), bool)
    if len(values) < LEAST_BASELINE + WINDOW:
        return flags
    baseline = values[: min(len(values) - WINDOW, FULL_BASELINE)]
    worse = (1 + np.sign(values[:, None] - baseline)) / 2
    pairs = np.pad(worse.cumsum(1).cumsum(0), [(1, 0), (1, 0)])  # [exams so far, baseline's size]
    stands, size = False, 0
    for end in range(LEAST_BASELINE + WINDOW, len(values) + 1):
        size = size if stands else min(end - WINDOW, FULL_BASELINE)
        statistic = pairs[end, size] - pairs[end - WINDOW, size]
        stands = flags[end - 1] = statistic >= critical(size, CLEARS_ABOVE if stands else chance)
    return flags


@cache
def critical(baseline: int, chance: float) -> int:
    """Find the least U that a window reaches, against a baseline of this size, with at most `chance`."""
    ways = np.zeros(WINDOW * baseline + 1, np.int64)  # to each U: the coefficients of a Gaussian binomial
    ways[0] = 1
    for step in range(1, WINDOW + 1):
        ways[baseline + step :] -= ways[: -(baseline + step)].copy()
        for start in range(step):
            ways[start::step] = ways[start::step].cumsum()
    return int(np.sum(ways[::-1].cumsum() > chance * ways.sum()))
