"""What each limit of each check would give against the readers, with that check alone deciding."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.imaging.volume import Array
from prostate_qc.results import Bounds, Limits, Value
from prostate_qc.site.commissioning.judged import Judged
from prostate_qc.site.commissioning.statistics import Roc, Share, Truth, roc
from prostate_qc.site.commissioning.titles import title_of

MOST_CANDIDATES = 10


class Candidate(Value):
    limit: float
    sensitivity: Share
    specificity: Share


class LimitTable(Value):
    code: str
    label: str
    unit: str
    worse_above: bool
    bounds: Bounds = Field(description="Those in force")
    roc: Roc
    candidates: list[Candidate] = Field(description="A scan is called worse from the limit on")


def limit_tables(scans: Sequence[Judged], worse: Truth, limits: Limits) -> list[LimitTable]:
    """Tabulate each check that has values in both classes, the one that parts them best first."""
    tables = []
    for code, check in catalogue().items():
        values = np.array([scan.checks[code].value if code in scan.checks else None for scan in scans], float)
        is_known, sign = np.isfinite(values), 1 if check.worse_above else -1
        values, truth, bounds = values[is_known], worse[is_known], check.bounds_under(limits)
        if bounds == Bounds() or (curve := roc(truth, sign * values)) is None:
            continue
        candidates = [
            Candidate(
                limit=limit,
                sensitivity=Share.true_of(sign * values[truth] >= sign * limit),
                specificity=Share.true_of(sign * values[~truth] < sign * limit),
            )
            for limit in sorted({*_round_numbers(values), *(each for _, each in bounds if each is not None)})
        ]
        about = {name: getattr(check, name) for name in ("code", "unit", "worse_above")}
        tables.append(
            LimitTable(**about, label=title_of(code), bounds=bounds, roc=curve, candidates=candidates)
        )
    return sorted(tables, key=lambda table: -table.roc.auc)


def _round_numbers(values: Array) -> list[float]:
    """List multiples of 1, 2 or 5 times a power of ten, across all but the outermost values."""
    low, high = np.percentile(values, [2, 98])
    if high <= low:
        return []
    power = 10.0 ** math.floor(math.log10((high - low) / MOST_CANDIDATES))
    step = next(each * power for each in (1, 2, 5, 10) if (high - low) / (each * power) <= MOST_CANDIDATES)
    return [round(step * at, 10) for at in range(math.ceil(low / step), math.floor(high / step) + 1)]
