"""How the attempts of one purpose compare, and which of them counts."""

import math
from collections.abc import Sequence

from prostate_qc.dicom.series import series_name
from prostate_qc.results import AssessmentDocument, Note, Recommendation

GAIN_MM = 1.0  # smaller changes are within the error of the measurement
MAX_FRUITLESS_REPEATS = 2

Result = tuple[Recommendation | None, float | None]  # with `local_p95_mm`


def rank(recommendation: Recommendation | None) -> int:
    """From 0 for `accept`. An attempt that failed ranks below all that did not."""
    return [*Recommendation, None].index(recommendation)


def _has_gained(before: Result, after: Result) -> bool:
    """A better recommendation, or the same with clearly less warp."""
    after_rank, after_mm = _standing(after)
    return (after_rank, after_mm + GAIN_MM) < _standing(before)


def best(attempts: Sequence[AssessmentDocument]) -> AssessmentDocument:
    """The best recommendation; among equals the least warped, then the latest."""
    return min(reversed(attempts), key=lambda attempt: _standing(_result(attempt)))


def fruitless_repeats(attempts: Sequence[AssessmentDocument]) -> int:
    """How many of the latest attempts have failed to improve on all before them."""
    count = 0
    for index in range(1, len(attempts)):
        count = 0 if _has_gained(_result(best(attempts[:index])), _result(attempts[index])) else count + 1
    return count


def compare(attempts: Sequence[AssessmentDocument]) -> list[Note]:
    """Nothing for a single attempt."""
    if len(attempts) < 2:
        return []
    notes = []
    before, now = (attempt.displacement.local_p95_mm for attempt in attempts[-2:])
    if before is not None and now is not None:
        change = "better" if now + GAIN_MM < before else "worse" if before + GAIN_MM < now else "unchanged"
        notes.append(Note(code=f"repeat_{change}", text=f"The warp was {before:.1f} mm, now {now:.1f} mm."))
    chosen = best(attempts)
    if chosen.recommendation not in (None, Recommendation.CANNOT_ASSESS):
        caveat = "" if chosen.recommendation == Recommendation.ACCEPT else ", the best so far"
        text = f"Read {series_name(chosen.dwi_series_number)}{caveat}."
        notes.append(Note(code="series_to_read", text=text))
    return notes


def _result(attempt: AssessmentDocument) -> Result:
    return attempt.recommendation, attempt.displacement.local_p95_mm


def _standing(result: Result) -> tuple[int, float]:
    recommendation, warp_mm = result
    return rank(recommendation), math.inf if warp_mm is None else warp_mm
