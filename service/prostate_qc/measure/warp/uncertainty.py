"""How far the true warp may lie from the reading."""

import math
from dataclasses import dataclass

# Unsure, the network answers nearer to no warp. With noise added to a real DWI that it was trained on, its
# readings fell by a ninth at a signal over noise of 2, and not at all at 4.
SHRINKING, MOST_GAIN = 0.45, 1.2
# Fitted by quantile regression to 200 simulated warps of patients that the network was trained on.
PER_ERROR, PER_UNSETTLED, PER_NOISE = 1.6, 0.6, 0.65
PER_DISAGREEMENT = 0.3  # little enough that the worse of two images that disagree is still sure to be severe


@dataclass(frozen=True)
class Doubt:
    """What speaks against a field, over the gland.

    `expected_error_mm` is the mean of the network's own estimate. `unsettled_mm` is the 95th percentile of
    the warp that the last round still saw, along the phase axis or across it, and `disagreement_mm` of the
    difference between the scan's images. `noise` is a share of the gland's signal.
    """

    expected_error_mm: float
    unsettled_mm: float
    noise: float
    disagreement_mm: float | None

    @property
    def gain(self) -> float:
        """The factor that makes up for how noise shrinks the network's field."""
        return min(1 + SHRINKING * self.noise**2, MOST_GAIN)

    def uncertainty_mm(self, warp_mm: float) -> float:
        """Give the half-width of the 90 % interval round a local p95 of `warp_mm`."""
        return math.hypot(
            PER_ERROR * self.expected_error_mm,
            PER_UNSETTLED * self.unsettled_mm,
            PER_NOISE * self.noise * warp_mm,
            PER_DISAGREEMENT * (self.disagreement_mm or 0),
        )
