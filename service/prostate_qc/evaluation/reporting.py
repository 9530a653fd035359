"""Markdown tables, and intervals that resample patients rather than scans."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Write a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def interval(patients: Sequence[str], statistic: Callable[[NDArray[np.intp]], ArrayLike | None]) -> NDArray:
    """Give the 2.5th and 97.5th percentile of a statistic of case indices, over resampled patients.

    A resample for which the statistic is None, such as one that lacks a class, is passed over.
    """
    rng, names = np.random.default_rng(0), np.asarray(patients)
    members = [np.flatnonzero(names == name) for name in np.unique(names)]
    draws = rng.integers(len(members), size=(RESAMPLES, len(members)))
    values = (statistic(np.concatenate([members[index] for index in draw])) for draw in draws)
    return np.percentile([value for value in values if value is not None], [2.5, 97.5], axis=0)


def mean_with_interval(values: ArrayLike, patients: Sequence[str], style: str = ".2f") -> str:
    """Write a mean with its 95 % interval over patients, where there is more than one."""
    numbers = np.asarray(values, float)
    if not numbers.size:
        return "–"
    if len(set(patients)) == 1:
        return f"{numbers.mean():{style}}"
    low, high = interval(patients, lambda drawn: numbers[drawn].mean())
    return f"{numbers.mean():{style}} ({low:{style}} to {high:{style}})"
