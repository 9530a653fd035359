"""How the repeats of one scan compare, and which of them counts."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.checks.warp.evidence import WarpCheck
from prostate_qc.results import (
    CheckStatus,
    Note,
    Recommendation,
    ScanDocument,
    T2Document,
)

GAIN_MM = 1.0  # smaller changes are within the error of the measurement
MAX_FRUITLESS_REPEATS = 2
SLIPPED = "essential_missed"  # the reason on a scan that lacks what its scanner's scans usually have

Scan = TypeVar("Scan", bound=ScanDocument)


class Standing(NamedTuple):
    """Where a scan stands among its repeats. Less is better."""

    makeshift: bool
    rank: int
    is_ruined: bool
    has_slipped: bool
    warp_mm: float


def rank(recommendation: Recommendation | None) -> int:
    """Rank repeats, from 0 for `accept`. One that failed ranks below all that did not."""
    return [*Recommendation, None].index(recommendation)


def is_ruined(scan: ScanDocument) -> bool:
    """Tell whether a scan failed for something else than its warp, which leaves nothing in it to read."""
    failed = [catalogue().get(check.code) for check in scan.checks if check.status is CheckStatus.FAIL]
    return any(check and check.mended_by_rescan and not isinstance(check, WarpCheck) for check in failed)


def best(scans: Sequence[Scan]) -> Scan:
    """Choose the scan with the best recommendation; among equals the least warped, then the latest."""
    return min(reversed(scans), key=_standing)


def fruitless_repeats(scans: Sequence[Scan]) -> int:
    """Count how many of the latest scans have failed to improve on all before them."""
    count = 0
    for index in range(1, len(scans)):
        count = 0 if _has_gained(best(scans[:index]), scans[index]) else count + 1
    return count


def compare(scans: Sequence[Scan]) -> list[Note]:
    """Say how the latest repeat compares with the one before, and which series to read."""
    if len(scans) < 2:
        return []
    notes = _change(*scans[-2:])
    chosen = best(scans)
    if chosen.recommendation not in (None, Recommendation.CANNOT_ASSESS) and not is_ruined(chosen):
        caveat = "" if chosen.recommendation == Recommendation.ACCEPT else ", the best so far"
        code, kind = (
            ("t2_to_read", " as the T2") if isinstance(chosen, T2Document) else ("series_to_read", "")
        )
        notes.append(Note(code=code, text=f"Read {chosen.name}{kind}{caveat}."))
    return notes


def _change(before: Scan, now: Scan) -> list[Note]:
    """Compare by the warp where that is what differs, and otherwise by the verdicts."""
    change = "better" if _has_gained(before, now) else "worse" if _has_gained(now, before) else "unchanged"
    before_mm, now_mm = _standing(before).warp_mm, _standing(now).warp_mm
    if math.isfinite(before_mm + now_mm):
        change = (
            "better"
            if now_mm + GAIN_MM < before_mm
            else "worse"
            if before_mm + GAIN_MM < now_mm
            else "unchanged"
        )
        return [Note(code=f"repeat_{change}", text=f"The warp was {before_mm:.1f} mm, now {now_mm:.1f} mm.")]
    if not (before.checks and now.checks):
        return []
    kind = "T2" if isinstance(now, T2Document) else "DWI"
    words = "no better than" if change == "unchanged" else f"{change} than"
    if change == "unchanged" and now.recommendation == Recommendation.ACCEPT:
        words = "as good as"
    code = f"{'t2_' * (kind == 'T2')}repeat_{change}"
    return [Note(code=code, text=f"The repeated {kind}, {now.name}, is {words} {before.name}.")]


def _has_gained(before: Scan, after: Scan) -> bool:
    """Tell whether `after` has a better recommendation, or the same with clearly less warp."""
    standing = _standing(after)
    return not standing.is_ruined and standing._replace(warp_mm=standing.warp_mm + GAIN_MM) < _standing(
        before
    )


def _standing(scan: ScanDocument) -> Standing:
    ruined = is_ruined(scan)
    warp_mm = None if ruined or isinstance(scan, T2Document) else scan.displacement.local_p95_mm
    return Standing(
        makeshift=isinstance(scan, T2Document) and scan.makeshift,
        rank=rank(scan.recommendation),
        is_ruined=ruined,
        has_slipped=any(reason.code == SLIPPED for reason in scan.reasons),
        warp_mm=math.inf if warp_mm is None else warp_mm,
    )
