"""The assessment of one T2: a pure function of its pixels, the models and the limits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prostate_qc.assess.policy import judge_t2, refusal
from prostate_qc.checks.catalogue import checks_of
from prostate_qc.checks.check import Checked
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import CheckStatus, Limits, Note, Recommendation, ScanProtocol, Verdict

if TYPE_CHECKING:
    from prostate_qc.measure.models import Models


def assess_t2(
    models: "Models",
    sent: Volume,
    prepared: Volume,
    protocol: ScanProtocol,
    faults: Sequence[Note],
    limits: Limits,
) -> tuple[Verdict, Volume | None]:
    """Judge a T2, and give the gland's outline if it has one.

    `sent` is upright, on its own pixels; `prepared` is what `prepare_t2` makes of it.
    """

    def judged(gland: Volume | None) -> Verdict:
        checked = _run_checks(T2Evidence(sent, gland, protocol, models), limits)
        return judge_t2(checked, faults, limits).model_copy(update={"model_version": models.version})

    try:
        gland = models.find_gland(prepared)
    except UnusableImage as error:
        verdict = judged(None)  # a ruined scan hides its gland; a sound one that shows none has none
        is_ruined = verdict.recommendation is Recommendation.RESCAN
        return verdict if is_ruined else refusal(Verdict, error, faults), None
    volume_ml = float((gland.voxels > 0.5).sum()) * gland.grid.voxel_ml
    return judged(gland).model_copy(update={"gland_volume_ml": volume_ml}), gland


def _run_checks(evidence: T2Evidence, limits: Limits) -> list[Checked]:
    """Run every check. One that a failed check's fault would set off is not judged, so as not to mislead."""
    checked, causes = [], dict[str, T2Check]()
    for check in checks_of(T2Check):
        if (each := check.run(evidence, limits)) is None:
            continue
        if (cause := causes.get(check.code)) and (each.reason or each.result.step):
            why = f"{check.label} cannot be told apart from the fault that was found: {cause.label.lower()}."
            each = check.unjudged(why, limits, None)
        elif each.result.status is CheckStatus.FAIL:
            causes = dict.fromkeys(check.mimics, check) | causes
        checked.append(each)
    return checked
