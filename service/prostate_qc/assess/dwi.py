"""The assessment of one DWI against its T2: a pure function of their pixels, the models and the criteria."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prostate_qc.assess.criteria import Criteria
from prostate_qc.assess.policy import is_matched, judge
from prostate_qc.checks.catalogue import checks_of
from prostate_qc.checks.dwi.evidence import DwiCheck, DwiEvidence
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.measurements import Measurements
from prostate_qc.results import DwiVerdict, Note, ScanProtocol

if TYPE_CHECKING:
    from prostate_qc.measure.models import Models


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
    measured, maps = models.measure(pair, gland)
    evidence = DwiEvidence(pair, maps, protocol, is_t2_fit and is_matched(measured), is_t2_fit)
    checked = [result for check in checks_of(DwiCheck) if (result := check.run(evidence, criteria.limits))]
    return judge(measured, faults, criteria, checked, is_t2_fit=is_t2_fit), measured, maps
