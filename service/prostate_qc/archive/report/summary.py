"""The counts and distributions at the top of the report."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from prostate_qc.assess.exam import Exam
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.results import CheckResult, CheckStatus, Recommendation, StudyDocument

UNKNOWN = "unknown"
WARP = "warp"


def outcome_of(study: StudyDocument) -> str:
    """Give an exam's recommendation, or its state if it has none."""
    return study.recommendation or study.state


def month_of(study: StudyDocument) -> str:
    return study.acquired_at.isoformat()[:7] if study.acquired_at else UNKNOWN


def deciding_checks(study: StudyDocument) -> dict[str, CheckResult]:
    """Give, by code, the checks of the scans that will be read; of two with one code, the worse."""
    checks = [check for scan in Exam(study.t2_checks, study.assessments).counting for check in scan.checks]
    return {check.code: check for check in sorted(checks, key=_badness)}


def _badness(check: CheckResult) -> tuple[bool, bool, float]:
    sign = 1 if catalogue()[check.code].worse_above else -1
    value = -np.inf if check.value is None else sign * check.value
    return check.status is CheckStatus.FAIL, check.status is CheckStatus.MARGINAL, value


class Spread(NamedTuple):
    """The 10th, 25th, 50th, 75th and 90th percentile of some exams' values."""

    p10: float
    p25: float
    median: float
    p75: float
    p90: float


@dataclass
class Tally:
    """What some exams came to. `faults` counts each check's code and status."""

    outcomes: Counter[str] = field(default_factory=Counter)
    pi_qual: Counter[int | None] = field(default_factory=Counter)
    faults: Counter[tuple[str, CheckStatus]] = field(default_factory=Counter)
    values: dict[str, array] = field(default_factory=lambda: defaultdict(lambda: array("f")))

    @property
    def judged(self) -> int:
        """How many have a recommendation."""
        return sum(self.outcomes[each] for each in Recommendation)

    def add(self, study: StudyDocument, checks: dict[str, CheckResult]) -> None:
        self.outcomes[outcome_of(study)] += 1
        if study.recommendation:
            self.pi_qual[study.pi_qual.score if study.pi_qual else None] += 1
        for code, check in checks.items():
            self.faults[code, check.status] += 1
            if check.value is not None:
                self.values[code].append(check.value)

    def faulty(self) -> list[str]:
        """List the checks that some exam failed or nearly failed, the one that failed most often first."""
        counts = {
            code: (self.faults[code, CheckStatus.FAIL], self.faults[code, CheckStatus.MARGINAL])
            for code in self.values
        }
        return sorted((code for code in counts if any(counts[code])), key=counts.__getitem__, reverse=True)

    def spread(self, code: str) -> Spread | None:
        """Describe a check's values, if it gave any."""
        values = self.values.get(code)
        return Spread(*np.percentile(values, [10, 25, 50, 75, 90]).tolist()) if values else None


@dataclass
class Summary:
    """Tallies of all exams, of each scanner's, and of each scanner's by month."""

    overall: Tally = field(default_factory=Tally)
    scanners: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    months: dict[str, dict[str, Tally]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Tally))
    )
    limits: dict[str, float] = field(default_factory=dict)
    model_versions: set[str] = field(default_factory=set)

    def add(self, study: StudyDocument, checks: dict[str, CheckResult]) -> None:
        """Count an exam. One that is no prostate MRI counts for no scanner."""
        self.overall.add(study, checks)
        if outcome_of(study) != "ignored":
            scanner = study.scanner or UNKNOWN
            self.scanners[scanner].add(study, checks)
            self.months[scanner][month_of(study)].add(study, {WARP: checks[WARP]} if WARP in checks else {})
        for code, check in checks.items():
            if check.limit is not None and check.status is not CheckStatus.FAIL:
                self.limits[code] = check.limit
        self.model_versions.update(scan.model_version for scan in study.scans if scan.model_version)

    def axis(self, code: str) -> tuple[float, float]:
        """Give the range over which a check's distributions are drawn, with its limit in view."""
        spreads = [each for tally in self.scanners.values() if (each := tally.spread(code))]
        shown = [0.0, self.limits.get(code, 0.0), *(value for spread in spreads for value in spread)]
        return min(shown), max(max(shown) * 1.05, min(shown) + 1e-6)
