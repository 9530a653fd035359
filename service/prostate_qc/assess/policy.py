"""From checks to a recommendation.

Every check can only raise a concern, and the gravest concern decides. So nothing that a site refits, and no
prototype, can turn a severe measurement into `accept`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from prostate_qc.assess.criteria import Criteria
from prostate_qc.assess.prototypes import DISTORTION
from prostate_qc.checks.catalogue import catalogue, checks_of
from prostate_qc.checks.check import Checked
from prostate_qc.checks.warp.evidence import WarpCheck, WarpEvidence
from prostate_qc.dicom.series import TRANSFER_FAULTS
from prostate_qc.errors import UnusableImage
from prostate_qc.measure.measurements import Measurements
from prostate_qc.plan.scans import MAY_BE_CUT
from prostate_qc.results import (
    Cause,
    CheckStatus,
    DwiVerdict,
    Limits,
    Note,
    Recommendation,
    Verdict,
    WarpFigures,
)

Kind = TypeVar("Kind", bound=Verdict)
ACCEPT, REVIEW, RESCAN, CANNOT_ASSESS = Recommendation
LEAST_MATCH = 0.5  # the network's probability that the DWI shows the T2's gland: more likely than not
MOSTLY_UNCOVERED = 0.5  # of the gland; what is left is too little to measure a warp on

MISMATCH = Note(
    code="dwi_mismatch",
    text="The DWI does not match the T2: it is noise, other anatomy, or warped beyond measuring.",
)
T2_UNFIT = Note(code="t2_unfit", text="The warp is not judged until there is a readable T2 to compare with.")
T2_READABLE = Note(code="t2_acceptable", text="The T2 passed every check.")
NOT_ALL_ARRIVED = "Not all images may have arrived, so the coverage is not judged."


@dataclass(frozen=True)
class Concern:
    level: Recommendation
    reason: Note
    cause: Cause = Cause.UNCLEAR
    check: str | None = None


def refusal(kind: type[Kind], error: UnusableImage, faults: Sequence[Note] = ()) -> Kind:
    """Make the verdict on images that no check could be run on. Missing images are the likelier reason."""
    return kind(recommendation=CANNOT_ASSESS, reasons=[*faults, Note(code=error.code, text=str(error))])


def without_gland(t2: Verdict) -> DwiVerdict:
    """Make the verdict on a DWI whose T2 gave no outline, so that there is nowhere to measure."""
    no_gland = [reason for reason in t2.reasons if reason.code == "no_gland"]
    return DwiVerdict(recommendation=CANNOT_ASSESS, reasons=no_gland or [T2_UNFIT])


def may_be_incomplete(verdict: Verdict) -> bool:
    """Tell whether slices that are still to come could be the reason for a verdict."""
    concerns = [check for check in verdict.checks if check.status is not CheckStatus.PASS]
    is_short = any(catalogue()[check.code].cause is Cause.COVERAGE for check in concerns)
    return is_short or verdict.recommendation is CANNOT_ASSESS


def is_fit(t2: Verdict) -> bool:
    """Tell whether a T2 is good enough to measure a warp against."""
    return t2.recommendation in (ACCEPT, REVIEW)


def is_matched(measured: Measurements) -> bool:
    """Tell whether the DWI shows enough of the T2's gland for a warp to mean anything."""
    return (measured.match or 0) >= LEAST_MATCH and (measured.uncovered_fraction or 0) <= MOSTLY_UNCOVERED


def judge_t2(checked: Sequence[Checked], faults: Sequence[Note], limits: Limits) -> Verdict:
    """Judge a T2 by its checks, and by the `faults` of its series, such as a missing slice."""
    is_short = any(each.reason and each.cause is Cause.COVERAGE for each in checked)
    faults = [
        Note(code="cut_short", text=fault.text) if fault.code == MAY_BE_CUT else fault
        for fault in faults
        if is_short or fault.code != MAY_BE_CUT
    ]
    checked = _excused(checked, faults, limits)
    return Verdict(**_decision(checked, _concerns(checked, faults), T2_READABLE), policy=limits)


def judge(
    measured: Measurements,
    faults: Sequence[Note],
    criteria: Criteria,
    readability: Sequence[Checked] = (),
    *,
    is_t2_fit: bool = True,
) -> DwiVerdict:
    """Judge a DWI by its warp, by the checks of its `readability`, and by the `faults` of its series."""
    limits = criteria.limits
    unjudged = T2_UNFIT if not is_t2_fit else None if is_matched(measured) else MISMATCH
    figures = {} if unjudged else _figures(measured, criteria)
    evidence = WarpEvidence(
        measured, figures.get("rescan_probability"), figures.get("prototypes", {}).get(DISTORTION)
    )
    checked = list(readability)
    for check in checks_of(WarpCheck):
        if unjudged and (check.needs_match or not is_t2_fit):
            checked += [check.unjudged(unjudged.text, limits, None)] * check.essential
        elif result := check.run(evidence, limits):
            checked.append(result)
    checked = _excused(checked, faults, limits)

    concerns = _concerns(checked, faults)
    if unjudged is T2_UNFIT:
        concerns.append(Concern(REVIEW, T2_UNFIT))
    elif unjudged and not any(concern.level is RESCAN for concern in concerns):  # or that is the reason
        concerns.append(Concern(CANNOT_ASSESS, MISMATCH))
    warp = next(each.result for each in checked if each.result.code == "warp")
    return DwiVerdict(
        **figures,
        **_decision(checked, concerns, Note(code="distortion_acceptable", text=warp.text)),
        judged="readability",
        gland_volume_ml=measured.gland_volume_ml,
        images_used=measured.images_used,
        model_version=measured.model_version,
        ensemble_version=criteria.ensemble.version,
        policy=limits,
    )


def _figures(measured: Measurements, criteria: Criteria) -> dict[str, Any]:
    """Gather the warp's figures, and ask the ensemble and the prototypes what they make of the scan."""
    figures = {name: getattr(measured, name) for name in WarpFigures.model_fields}
    outlines, field_mm = measured.segmentation_factor, measured.registration_factor_mm
    if outlines is not None and field_mm is not None:
        figures["rescan_probability"] = criteria.ensemble.probability(outlines, field_mm)
    if embedding := measured.embedding:
        sets = criteria.prototype_sets
        figures["prototypes"] = {task: each.evidence(embedding) for task, each in sets.items()}
    return figures


def _excused(checked: Sequence[Checked], faults: Sequence[Note], limits: Limits) -> list[Checked]:
    """Leave a gap in the coverage unjudged while images are missing: those are no reason to scan again."""
    if not any(fault.code in TRANSFER_FAULTS for fault in faults):
        return list(checked)
    return [
        catalogue()[each.result.code].unjudged(NOT_ALL_ARRIVED, limits, None)
        if each.reason and each.cause is Cause.COVERAGE
        else each
        for each in checked
    ]


def _concerns(checked: Sequence[Checked], faults: Sequence[Note]) -> list[Concern]:
    """List the concerns so that, of equally grave ones, the likeliest cause comes first."""
    concerns = [Concern(REVIEW, fault, Cause.COVERAGE) for fault in faults]
    for each in sorted(
        checked, key=lambda each: (each.result.status is CheckStatus.NOT_JUDGED, _place(each))
    ):
        if each.reason:
            code, text = each.result.code, each.result.text
            is_ruin = each.result.status is CheckStatus.FAIL and catalogue()[code].mended_by_rescan
            concerns.append(
                Concern(RESCAN if is_ruin else REVIEW, Note(code=each.reason, text=text), each.cause, code)
            )
    return concerns


def _place(checked: Checked) -> int:
    return list(catalogue()).index(checked.result.code)


def _decision(checked: Sequence[Checked], concerns: Sequence[Concern], all_well: Note) -> dict[str, Any]:
    """Let the gravest concern decide, and put the checks behind the reasons first."""
    concerns = sorted(concerns, key=lambda concern: -list(Recommendation).index(concern.level))
    gravest = concerns[0] if concerns else Concern(ACCEPT, all_well)
    results = {each.result.code: each.result for each in sorted(checked, key=_place)}
    order = dict.fromkeys([*(concern.check for concern in concerns if concern.check), *results])
    return {
        "recommendation": gravest.level,
        "reasons": list(dict.fromkeys(concern.reason for concern in concerns or [gravest])),
        "cause": gravest.cause if concerns else None,
        "checks": [results[code] for code in order],
    }
