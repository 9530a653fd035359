"""What the checks of a DWI against its T2 are given."""

from dataclasses import dataclass
from typing import ClassVar

from prostate_qc.checks.check import Check, NotJudged
from prostate_qc.measure.measurements import Measurements
from prostate_qc.results import Cause, Limits, PrototypeEvidence, Role


@dataclass(frozen=True)
class WarpEvidence:
    """The networks' figures, and the opinions of AutoIQ's ensemble and of the prototypes on distortion."""

    measured: Measurements
    rescan_probability: float | None = None
    prototypes: PrototypeEvidence | None = None

    def is_warp_small(self, limits: Limits) -> bool:
        """Tell whether the millimetres are acceptable: only then is a second opinion worth a word."""
        return (self.measured.displacement.local_p95_mm or 0) <= limits.acceptable_mm


class WarpCheck(Check[WarpEvidence]):
    role = Role.DWI
    cause = Cause.UNCLEAR
    needs_match: ClassVar[bool] = True  # it means nothing unless the DWI shows the gland of a fit T2


def known(value: float | None, what: str) -> float:
    """Return a measured value, or leave the check unjudged."""
    if value is None:
        raise NotJudged(f"{what} could not be measured.")
    return value
