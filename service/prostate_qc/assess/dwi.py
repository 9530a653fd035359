"""The assessment of one DWI against its T2: a pure function of their pixels, the models and the criteria."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from prostate_qc.assess.criteria import Criteria
from prostate_qc.assess.policy import is_matched, judge
from prostate_qc.checks.catalogue import checks_of
from prostate_qc.checks.check import Checked
from prostate_qc.checks.dwi.evidence import RECALCULATE, DwiCheck, DwiEvidence
from prostate_qc.imaging.contrast import Contrast
from prostate_qc.imaging.diffusion import HIGH_B
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.measurements import Measurements
from prostate_qc.results import CheckResult, CheckStatus, DwiVerdict, Limits, Note, ScanProtocol

if TYPE_CHECKING:
    from prostate_qc.measure.models import Models

BELIEVABLE_SIZES = (0.6, 1.6)  # of the gland's outline on the DWI, against that on the T2


def assess_dwi(
    models: "Models",
    pair: Pair,
    gland: Volume,
    protocol: ScanProtocol,
    faults: Sequence[Note],
    criteria: Criteria,
    *,
    is_t2_fit: bool = True,
) -> tuple[DwiVerdict, Measurements, Maps]:
    """Measure the warp, run the checks of readability, and judge. `gland` is the outline on the T2."""
    pair = pair.identified(gland)
    measured, maps = models.measure(pair, gland)
    is_located = is_t2_fit and is_matched(measured)
    displacement = maps.displacement if is_located else _between_outlines(maps)
    unlabelled_b = HIGH_B if pair.contrast is Contrast.HIGH_B else 0
    evidence = DwiEvidence(
        pair.images(), pair.t2, gland, displacement, protocol, is_located, measured.cause, unlabelled_b
    )
    checked = check_readability(evidence, criteria.limits)
    return judge(measured, faults, criteria, checked, is_t2_fit=is_t2_fit), measured, maps


def check_readability(evidence: DwiEvidence, limits: Limits) -> list[Checked]:
    """Run every check of the diffusion images, and leave unjudged what another fault would mimic.

    Any fault of the acquired images passes into the console's maps, where it may look like any other.
    """
    ran = {check: checked for check in checks_of(DwiCheck) if (checked := check.run(evidence, limits))}

    def rank(check: DwiCheck) -> tuple[bool, bool]:
        return ran[check].result.status is not CheckStatus.FAIL, ran[check].result.step == RECALCULATE

    failed: dict[str, CheckResult] = {}
    for check in sorted(ran, key=rank):
        result = ran[check].result
        causes = [failed[code] for code in check.mimicked_by if code in failed]
        if result.step == RECALCULATE:
            causes += [each for each in failed.values() if each.step != RECALCULATE]
        if result.status is CheckStatus.PASS:  # its step would be taken for advice
            ran[check] = replace(ran[check], result=result.model_copy(update={"step": None}))
        elif causes:
            ran[check] = check.unjudged(f"Another fault misleads this check. {causes[0].text}", limits, None)
        elif result.status is CheckStatus.FAIL:
            failed[check.code] = result
    return list(ran.values())


def _between_outlines(maps: Maps) -> Volume:
    """Make a uniform field from the T2's outline to the DWI's, or of zero if that is not believable."""
    on_t2, on_dwi = (
        gland.grid.to_patient(np.argwhere(gland.voxels > 0.5)[:, ::-1].astype(float))
        for gland in (maps.t2_gland, maps.dwi_gland)
    )
    least, most = BELIEVABLE_SIZES
    size = len(on_dwi) * maps.dwi_gland.grid.voxel_ml / (len(on_t2) * maps.t2_gland.grid.voxel_ml)
    shift_mm = on_dwi.mean(axis=0) - on_t2.mean(axis=0) if least < size < most else np.zeros(3)
    return Volume(shift_mm.astype(np.float32).reshape(1, 1, 1, 3), np.eye(4))
