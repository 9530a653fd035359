"""Two-way episodes in which no patient is in both support and query."""

import numpy as np
from numpy.typing import NDArray

from prostate_qc.errors import ProstateQCError

Indices = NDArray[np.intp]
TRIES = 50


def draw_episode(
    worse: NDArray[np.bool_],
    patients: NDArray[np.integer],
    rng: np.random.Generator,
    shots: int,
    queries: int | None,
) -> tuple[Indices, Indices]:
    """Support from a random half of the patients and queries from the rest, the better class first.

    With `queries` None, every case of the second half is a query.
    """
    for _ in range(TRIES):
        order = rng.permutation(np.unique(patients))
        supporting = np.isin(patients, order[: len(order) // 2])
        support, query = (
            [rng.permutation(np.flatnonzero(half & (worse == label)))[:count] for label in (False, True)]
            for half, count in ((supporting, shots), (~supporting, queries))
        )
        if min(map(len, support)) == shots and min(map(len, query)) >= (queries or 1):
            return np.concatenate(support), np.concatenate(query)
    raise ProstateQCError(
        f"An episode needs {shots} cases of each class from some patients, and queries from others. "
        "Give more patients or simulate more cases."
    )
