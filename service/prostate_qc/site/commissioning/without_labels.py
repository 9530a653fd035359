"""What a scanner's latest exams say with no reader at all."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field
from sqlalchemy import Text, select, type_coerce
from sqlalchemy.orm import Session

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.results import Bounds, CheckStatus, Limits, Purpose, Recommendation, Role, Value
from prostate_qc.site.commissioning.judged import Judged, Scope
from prostate_qc.site.commissioning.known_warps import Recovered, recovered
from prostate_qc.site.commissioning.statistics import Share
from prostate_qc.site.commissioning.titles import title_of
from prostate_qc.store.tables import Assessment

GAS = "t2_gas"


class Spread(Value):
    scans: int
    p5: float
    median: float
    p95: float


class CheckSpread(Value):
    code: str
    label: str
    unit: str
    bounds: Bounds
    spread: Spread | None
    statuses: dict[CheckStatus, int] = Field(description="As recorded, under the limits of the day")


class GasRecord(Value):
    """How often the first DWI was then warped beyond the acceptable limit."""

    after_a_warning: Share
    without_one: Share


class WithoutLabels(Value):
    scans: int
    exams: int
    verdicts: dict[Recommendation, Share] = Field(description="How often each would have shown")
    checks: list[CheckSpread]
    b_value_disagreement_mm: Spread | None = Field(description="Between the warps read from two b-values")
    known_warps: Recovered
    gas_warning: GasRecord


class _BValues(Value):
    b_value_disagreement_mm: float | None = None


def without_labels(session: Session, scope: Scope, scans: Sequence[Judged]) -> WithoutLabels:
    """Sum up some DWIs, given the latest first."""
    ids = [scan.assessment.id for scan in scans]
    stored = select(type_coerce(Assessment.measurements, Text)).where(Assessment.id.in_(ids))
    measured = [_BValues.model_validate_json(each) for each in session.scalars(stored) if each]
    return WithoutLabels(
        scans=len(scans),
        exams=len({scan.assessment.study_id for scan in scans}),
        verdicts={
            each: Share.true_of([scan.recommendation is each for scan in scans]) for each in Recommendation
        },
        checks=[each for code in catalogue() if (each := _of_check(code, scans, scope.limits))],
        b_value_disagreement_mm=_spread([each.b_value_disagreement_mm for each in measured]),
        known_warps=recovered(session, scope, scans),
        gas_warning=_gas_record(scans, scope.limits),
    )


def _spread(values: Sequence[float | None]) -> Spread | None:
    if not (known := [value for value in values if value is not None]):
        return None
    p5, median, p95 = np.percentile(known, [5, 50, 95])
    return Spread(scans=len(known), p5=p5, median=median, p95=p95)


def _of_check(code: str, scans: Sequence[Judged], limits: Limits) -> CheckSpread | None:
    check = catalogue()[code]
    by_scan = {  # several DWIs may share a T2
        scan.assessment.t2_fingerprint if check.role is Role.T2 else scan.assessment.id: scan.checks[code]
        for scan in scans
        if code in scan.checks
    }
    if not by_scan:
        return None
    counts = Counter(result.status for result in by_scan.values())
    return CheckSpread(
        code=code,
        label=title_of(code),
        unit=check.unit,
        bounds=check.bounds_under(limits),
        spread=_spread([result.value for result in by_scan.values()]),
        statuses={status: counts[status] for status in CheckStatus},
    )


def _gas_record(scans: Sequence[Judged], limits: Limits) -> GasRecord:
    """The warning is advice: its check always passes, and has warned if it gives a step."""
    first = {
        scan.assessment.study_id: scan for scan in scans if scan.assessment.purpose is not Purpose.HIGH_B
    }
    warped: dict[bool, list[bool]] = {True: [], False: []}
    for scan in first.values():
        gas, warp_mm = scan.checks.get(GAS), scan.verdict.displacement.local_p95_mm
        if gas and gas.value is not None and warp_mm is not None:
            warped[gas.step is not None].append(warp_mm > limits.acceptable_mm)
    return GasRecord(after_a_warning=Share.true_of(warped[True]), without_one=Share.true_of(warped[False]))
