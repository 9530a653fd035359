"""How far the true warp may lie from the reading."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Doubt:
    """What speaks against a field, over the gland.

    `expected_error_mm` is the mean of the network's own estimate. `unsettled_mm` is the 95th percentile of
    the last round's correction, and `disagreement_mm` of the difference between the scan's images.
    """

    expected_error_mm: float
    unsettled_mm: float
    disagreement_mm: float | None

    def uncertainty_mm(self, warp_mm: float) -> float:
        """Give the half-width of the 90 % interval round a local p95 of `warp_mm`."""
        return math.hypot(self.expected_error_mm, 0.08 * warp_mm, 0.3 * (self.disagreement_mm or 0))
