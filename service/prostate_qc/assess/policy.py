"""From measurements to a recommendation.

Every rule can only raise a concern, and the gravest concern decides. So nothing that a site refits, and no
prototype, can turn a severe measurement into `accept`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prostate_qc.assess.criteria import Criteria
from prostate_qc.assess.prototypes import DISTORTION
from prostate_qc.results import Cause, Finding, Limits, Measurements, Note, Recommendation

ACCEPT, REVIEW, RESCAN, CANNOT_ASSESS = Recommendation
LEAST_MATCH = 0.5
UNCOVERED = 0.02  # of the gland: under the 5 % that is never accepted, by the error of measuring it
BADLY_UNCOVERED = 0.1
MOSTLY_UNCOVERED = 0.5
DOUBT_BELOW, DOUBT_ABOVE = 0.75, 1.5  # expected errors that the true warp may lie from the reading
T2_CUT = 0.7
LESION_ML = 0.2  # what is left above the thresholds of a 10 mm patch
ENSEMBLE_SEVERE = 0.9
PROTOTYPES_SEVERE = 0.55


@dataclass(frozen=True)
class Concern:
    level: Recommendation
    code: str
    text: str
    cause: Cause = Cause.UNCLEAR


def cannot_assess(reason: Note) -> Finding:
    return Finding(recommendation=CANNOT_ASSESS, reasons=[reason])


def judge(measured: Measurements, faults: Sequence[Note], site: Criteria) -> Finding:
    """`faults` are those of the series itself, such as a missing slice."""
    concerns = list(_coverage(measured))
    concerns += (Concern(REVIEW, fault.code, fault.text, Cause.COVERAGE) for fault in faults)
    finding = Finding(
        gland_volume_ml=measured.gland_volume_ml,
        images_used=measured.images_used,
        model_version=measured.model_version,
        ensemble_version=site.ensemble.version,
        policy=site.limits,
    )
    if (measured.match or 0) < LEAST_MATCH or (measured.uncovered_fraction or 0) > MOSTLY_UNCOVERED:
        if not any(concern.level is RESCAN for concern in concerns):
            text = "The DWI does not match the T2: it is noise, other anatomy, or warped beyond measuring."
            concerns.append(Concern(CANNOT_ASSESS, "dwi_mismatch", text))
        return _decided(finding, concerns)

    finding = _with_figures(finding, measured, site)
    concerns += _shift(measured, site.limits)  # of equally grave concerns, the first names the cause
    concerns += list(_warp(measured, site.limits)) or _second_opinions(finding)
    concerns += _signal(measured)
    if not concerns:
        warp_mm, limit_mm = measured.displacement.local_p95_mm, site.limits.acceptable_mm
        text = f"The gland is warped by {warp_mm:.1f} mm, within the limit of {limit_mm:g} mm."
        concerns.append(Concern(ACCEPT, "distortion_acceptable", text))
    return _decided(finding, concerns)


def _with_figures(finding: Finding, measured: Measurements, site: Criteria) -> Finding:
    names = ("segmentation_factor", "registration_factor_mm", "displacement", "slices", "phase_direction")
    figures = {name: getattr(measured, name) for name in names}
    outlines, field_mm = measured.segmentation_factor, measured.registration_factor_mm
    if outlines is not None and field_mm is not None:
        figures["rescan_probability"] = site.ensemble.probability(outlines, field_mm)
    if embedding := measured.embedding:
        figures["prototypes"] = {task: each.evidence(embedding) for task, each in site.prototype_sets.items()}
    return finding.model_copy(update=figures)


def _decided(finding: Finding, concerns: list[Concern]) -> Finding:
    concerns = sorted(concerns, key=lambda concern: -list(Recommendation).index(concern.level))
    gravest = concerns[0]
    return finding.model_copy(
        update={
            "recommendation": gravest.level,
            "reasons": [Note(code=concern.code, text=concern.text) for concern in concerns],
            "cause": None if gravest.level is ACCEPT else gravest.cause,
        }
    )


def _warp(measured: Measurements, limits: Limits) -> Iterator[Concern]:
    local_mm, posterior_mm = measured.displacement.local_p95_mm, measured.displacement.posterior_p95_mm
    doubt_mm, cause = measured.uncertainty_mm, measured.cause
    if local_mm is None or posterior_mm is None or doubt_mm is None:
        yield Concern(REVIEW, "not_measured", "The warp could not be measured.")
        return
    warped, worst_mm = f"The gland is warped by {local_mm:.1f} mm", max(local_mm, posterior_mm)
    if worst_mm >= limits.severe_mm and worst_mm - DOUBT_BELOW * doubt_mm <= limits.acceptable_mm:
        text = f"The warp reads up to {worst_mm:.1f} mm, but the images are too unclear to be sure of it."
        yield Concern(REVIEW, "uncertain", text)
    elif local_mm >= limits.severe_mm:
        yield Concern(
            RESCAN, "severe_distortion", f"{warped}; from {limits.severe_mm:g} mm is severe.", cause
        )
    elif posterior_mm >= limits.severe_mm:
        level = RESCAN if local_mm > limits.acceptable_mm else REVIEW
        yield Concern(
            level, "posterior_distortion", f"{warped}, and its back by {posterior_mm:.1f} mm.", cause
        )
    elif local_mm > limits.acceptable_mm:
        text = f"{warped}: over the limit of {limits.acceptable_mm:g} mm, but not severe."
        yield Concern(REVIEW, "moderate_distortion", text, cause)
    elif local_mm + DOUBT_ABOVE * doubt_mm >= limits.severe_mm:
        text = f"The warp reads {local_mm:.1f} mm, but the images are too unclear to rule out a severe one."
        yield Concern(REVIEW, "uncertain", text)


def _coverage(measured: Measurements) -> Iterator[Concern]:
    if (uncovered := measured.uncovered_fraction or 0) > UNCOVERED:
        level = RESCAN if uncovered > BADLY_UNCOVERED else REVIEW
        yield Concern(
            level, "gland_not_covered", f"The DWI misses {uncovered:.0%} of the gland.", Cause.COVERAGE
        )
    if (measured.t2_cut or 0) > T2_CUT:
        text = "The T2 ends inside the gland, so the rest of it could not be checked."
        yield Concern(REVIEW, "t2_cuts_gland", text, Cause.COVERAGE)


def _signal(measured: Measurements) -> Iterator[Concern]:
    if (fault_ml := measured.signal_fault_ml or 0) >= LESION_ML:
        text = f"Signal is piled up or missing in {fault_ml:.1f} ml of the gland, enough to hide a lesion."
        yield Concern(REVIEW, "signal_fault", text, measured.cause)


def _shift(measured: Measurements, limits: Limits) -> Iterator[Concern]:
    if (shift_mm := measured.displacement.bulk_shift_mm or 0) >= limits.bulk_shift_mm:
        text = f"The whole gland lies {shift_mm:.1f} mm from where the T2 shows it."
        yield Concern(REVIEW, "bulk_shift", text, Cause.MOTION)


def _second_opinions(finding: Finding) -> Iterator[Concern]:
    """Asked only when the millimetres are acceptable."""
    probability, prototypes = finding.rescan_probability, finding.prototypes.get(DISTORTION)
    if probability is None:
        yield Concern(REVIEW, "no_dwi_outline", "The gland could not be outlined on the DWI.")
    elif probability >= ENSEMBLE_SEVERE:
        text = "The measured warp is small, but the outlines and the field together look like a severe scan."
        yield Concern(REVIEW, "ensemble_disagrees", text)
    # Only a set of the site's own scans has neighbours. The bundle's errs too often to vote.
    if prototypes and prototypes.nearest and prototypes.probability >= PROTOTYPES_SEVERE:
        text = "The measured warp is small, but the scan resembles those that this site labelled severe."
        yield Concern(REVIEW, "prototypes_disagree", text)
