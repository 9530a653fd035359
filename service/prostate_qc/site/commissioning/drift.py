"""A control chart for each check on each scanner, which flags a drift such as that of a failing coil."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

import numpy as np
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.results import Cause, Value
from prostate_qc.site.commissioning.history import ROLES, scans_of
from prostate_qc.site.commissioning.rank_chart import FULL_BASELINE, LEAST_BASELINE, WINDOW, flagged
from prostate_qc.site.commissioning.titles import title_of
from prostate_qc.store.blinding import Sight
from prostate_qc.store.scanners import Scanner
from prostate_qc.store.tables import Figure, Scan

# Over all charts. Windows overlap, so such windows come in runs, and in simulation under half of them raise a
# new flag: that keeps false alarms under one in 1,000 exams.
CHANCE_PER_EXAM = 1.5 / 1000
HARDWARE_SHARE = 0.75
FIRST_SCANS, LATEST_SCANS = 2 * FULL_BASELINE, 100  # with room for repeats and a second DWI in each exam


class ControlChart(Value):
    code: str
    label: str
    unit: str
    drifting: bool
    since: datetime | None = Field(description="When the exam came that raised the flag, or one soon after")
    exams_needed: int = Field(description="How many more before the chart can flag anything")
    baseline: list[float] = Field(description="Its 5th, 50th and 95th percentile")
    recent_median: float = Field(description="Of the last ten exams")
    values: list[float] = Field(description="Of the latest exams, oldest first")
    flags: list[bool] = Field(description="Whether the flag stood after each of them")


def chances() -> dict[str, float]:
    """Share out the chance of a false alarm by check. Most goes to signal and coil, which hardware moves."""
    of_hardware = {code: check.cause in (Cause.NOISE, Cause.COIL) for code, check in catalogue().items()}
    kinds = list(of_hardware.values())
    shares = {True: HARDWARE_SHARE, False: 1 - HARDWARE_SHARE}
    return {code: CHANCE_PER_EXAM * shares[kind] / kinds.count(kind) for code, kind in of_hardware.items()}


def charts(session: Session, scanner: str, sight: Sight) -> list[ControlChart]:
    """Chart every check that has values on the scanner's live exams."""
    found, chance = dict(_series(session, scanner, sight)), chances()
    return [_chart(code, found[code], chance[code]) for code in catalogue() if code in found]


def flags(session: Session, sight: Sight) -> dict[tuple[str, str], bool]:
    """Say, by scanner and check, whether a drift is flagged. Hidden scanners are left out."""
    return {
        (scanner, chart.code): chart.drifting
        for scanner in session.scalars(select(Scanner.name).order_by(Scanner.name)).all()
        if scanner not in sight.hidden
        for chart in charts(session, scanner, sight)
    }


def _series(
    session: Session, scanner: str, sight: Sight
) -> Iterator[tuple[str, list[tuple[datetime, float]]]]:
    """Give each check's value on each exam's first scan that has one: a repeat is no new patient."""
    start = session.scalar(select(Scanner.baseline_from).filter_by(name=scanner))
    for role in ROLES:
        live = scans_of(scanner, role).filter_by(live=True).where(sight.seen_by(Scan.study_id))
        query = live.with_only_columns(Scan.received_at, Scan.id, Scan.study_id)
        query = query.where(Scan.received_at >= start) if start else query
        first = query.order_by(None).order_by(Scan.received_at).limit(FIRST_SCANS)
        scans = sorted({*session.execute(first), *session.execute(query.limit(LATEST_SCANS))})
        figures = select(Figure.scan_id, Figure.code, Figure.value).where(
            Figure.scan_id.in_([scan_id for _, scan_id, _ in scans])
        )
        of_scan = defaultdict(list)
        for scan_id, code, value in session.connection().execute(figures):
            of_scan[scan_id].append((code, value))
        by_code: dict[str, dict[int, tuple[datetime, float]]] = defaultdict(dict)
        for received_at, scan_id, study_id in scans:
            for code, value in of_scan[scan_id]:
                if value is not None:
                    by_code[code].setdefault(study_id, (received_at, value))
        yield from ((code, list(exams.values())) for code, exams in by_code.items())


def _chart(code: str, exams: list[tuple[datetime, float]], chance: float) -> ControlChart:
    check, values = catalogue()[code], np.array([value for _, value in exams])
    stands = flagged(values if check.worse_above else -values, chance)
    raised = int(np.flatnonzero(~stands)[-1]) + 1
    baseline = values[: min(max(raised - WINDOW, LEAST_BASELINE), FULL_BASELINE)]
    shown = slice(-LATEST_SCANS // 2, None)
    return ControlChart(
        code=code,
        label=title_of(code),
        unit=check.unit,
        drifting=stands[-1],
        since=exams[raised][0] if stands[-1] else None,
        exams_needed=max(LEAST_BASELINE + WINDOW - len(values), 0),
        baseline=np.percentile(baseline, [5, 50, 95]).tolist(),
        recent_median=np.median(values[-WINDOW:]),
        values=values[shown].tolist(),
        flags=stands[shown].tolist(),
    )
