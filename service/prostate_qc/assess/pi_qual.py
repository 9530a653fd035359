"""The PI-QUAL v2 worksheet without contrast, filled in from the checks and the headers.

It follows de Rooij et al., European Radiology 2024, as a public implementation of the sheet gives it.
"""

from collections.abc import Callable, Collection, Sequence
from typing import get_args

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.checks.check import PiQualPoint
from prostate_qc.imaging.diffusion import HIGH_B
from prostate_qc.plan.attempts import Plan
from prostate_qc.plan.protocol import ROUNDING
from prostate_qc.plan.scans import T2, Attempt, PlannedScan
from prostate_qc.results import CheckStatus, PiQual, PiQualItem, Purpose, Verdict

T2_THICKNESS_MM, DWI_THICKNESS_MM, HIGHEST_ADC_B = 3, 4, 1000
FULL_POINTS, INADEQUATE_POINTS = 4, 2

ESSENTIALS = {
    "t2_thickness": f"T2 slices of at most {T2_THICKNESS_MM} mm",
    "dwi_thickness": f"DWI slices of at most {DWI_THICKNESS_MM} mm",
    "dwi_high_b": f"A b-value from {HIGH_B:g}, acquired or calculated",
    "dwi_adc_b_values": f"An ADC from two b-values up to {HIGHEST_ADC_B}",
}
POINTS = {
    "t2_signal": "Enough signal on the axial T2",
    "t2_structures": "Its structures are clearly drawn",
    "t2_artefacts": "No significant artefact over the prostate on the T2",
    "t2_second_plane": "A sagittal or coronal T2 (its quality is not judged)",
    "dwi_signal": "Enough contrast and signal at high b",
    "dwi_adc": "An ADC map that tells the transition from the peripheral zone",
    "dwi_artefacts": "No significant artefact over the prostate on the DWI",
    "dwi_match": "The ADC and the high b match the axial T2",
}


def essentials(scan: PlannedScan) -> dict[str, bool | None]:
    """Say which essentials one scan meets. None is for what its headers omit, or what was never sent."""
    protocol = scan.facts.scan_protocol
    thickness_mm = protocol.thickness_mm or protocol.slice_spacing_mm or 0
    if not isinstance(scan, Attempt):
        return {"t2_thickness": thickness_mm <= T2_THICKNESS_MM * ROUNDING}
    images = scan.images
    met: dict[str, bool | None] = {"dwi_thickness": thickness_mm <= DWI_THICKNESS_MM * ROUNDING}
    met["dwi_high_b"] = max([0, *images.acquired, *images.calculated]) * ROUNDING >= HIGH_B or None
    if scan.purpose == Purpose.ADC:
        fitting = sum(b_value <= HIGHEST_ADC_B * ROUNDING for b_value in images.acquired)
        met["dwi_adc_b_values"] = fitting > 1 if len(images.acquired) > 1 and not images.unlabelled else None
    return met


def slips(plan: Plan, scan: PlannedScan, usual: Callable[[PlannedScan], Collection[str]]) -> list[str]:
    """List the essentials that a scan misses though they are `usual`. Another scan may bring the high b."""
    missing = [code for code, is_met in essentials(scan).items() if not is_met]
    if "dwi_high_b" in missing and any(each.purpose == Purpose.HIGH_B for each in plan.attempts):
        missing.remove("dwi_high_b")
    habits = usual(scan) if missing else ()
    return [code for code in missing if code in habits]


def worksheet(
    t2: tuple[T2, Verdict] | None, dwis: Sequence[tuple[Attempt, Verdict]], *, has_second_plane: bool
) -> PiQual:
    """Fill in the sheet for the T2 and the DWIs that will be read."""
    read: list[tuple[PlannedScan, Verdict]] = [*filter(None, [t2]), *dwis]
    answers: dict[str, list[bool | None]] = {code: [] for code in ESSENTIALS | POINTS}
    for scan, verdict in read:
        for code, is_met in essentials(scan).items():
            answers[code].append(is_met)
        for code in get_args(PiQualPoint):
            if code.startswith("dwi") == isinstance(scan, Attempt):
                answers[code] += _point(code, verdict)
    answers["dwi_high_b"] = [any(answers["dwi_high_b"]) or None]  # one scan that has it is enough
    answers["t2_second_plane"] = [has_second_plane or None]
    items = [
        PiQualItem(code=code, essential=code in ESSENTIALS, met=_all(answers[code]), text=text)
        for sequence in ("t2", "dwi")
        for code, text in (ESSENTIALS | POINTS).items()
        if code.startswith(sequence)
    ]
    t2_points, dwi_points = (_points(items, sequence) for sequence in ("t2", "dwi"))
    scores = [_score(*both) for both in zip(t2_points, dwi_points, strict=True)]
    return PiQual(t2=_certain(t2_points), dwi=_certain(dwi_points), score=_certain(scores), items=items)


def _point(code: str, verdict: Verdict) -> list[bool | None]:
    """Give the answer of each check that bears on a point. Only one that failed costs the point."""
    if not verdict.checks:
        return [None]
    known = catalogue()
    bearing = [check for check in verdict.checks if check.code in known and code in known[check.code].pi_qual]
    return [
        None if check.status is CheckStatus.NOT_JUDGED else check.status is not CheckStatus.FAIL
        for check in bearing
        if check.status is not CheckStatus.NOT_JUDGED or known[check.code].essential
    ]


def _all(answers: Sequence[bool | None]) -> bool | None:
    return False if False in answers else None if None in answers or not answers else True


def _points(items: Sequence[PiQualItem], sequence: str) -> list[int]:
    """Count a sequence's points twice: if all that is unjudged were missed, and if it were met."""
    own = [item for item in items if item.code.startswith(sequence)]

    def count(unjudged: bool) -> int:
        met = [(item, unjudged if item.met is None else item.met) for item in own]
        if all(is_met for item, is_met in met if item.essential):
            return sum(is_met for item, is_met in met if not item.essential)
        return 0

    return [count(False), count(True)]


def _score(t2_points: int, dwi_points: int) -> int:
    least = min(t2_points, dwi_points)
    return 1 if least <= INADEQUATE_POINTS else 3 if least == FULL_POINTS else 2


def _certain(both: Sequence[int]) -> int | None:
    return both[0] if both[0] == both[1] else None
