"""The assessment of one T2: a pure function of its pixels, the models and the limits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prostate_qc.assess.policy import judge_t2, refusal
from prostate_qc.checks.catalogue import checks_of
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import Limits, Note, ScanProtocol, Verdict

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
    try:
        gland = models.find_gland(prepared)
    except UnusableImage as error:
        return refusal(Verdict, error, faults), None
    evidence = T2Evidence(sent, gland, protocol, models)
    checked = [result for check in checks_of(T2Check) if (result := check.run(evidence, limits))]
    facts = {
        "gland_volume_ml": float((gland.voxels > 0.5).sum()) * gland.grid.voxel_ml,
        "model_version": models.version,
    }
    return judge_t2(checked, faults, limits).model_copy(update=facts), gland
