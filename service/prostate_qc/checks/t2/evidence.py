"""What the checks of a T2 are given."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from prostate_qc.checks.check import Check
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import Role, ScanProtocol

if TYPE_CHECKING:
    from prostate_qc.measure.models import Models


@dataclass(frozen=True, eq=False)
class T2Evidence:
    """`image` is upright, on the pixels that were sent. `gland` is a probability, on a box round it."""

    image: Volume
    gland: Volume
    protocol: ScanProtocol
    models: "Models"


class T2Check(Check[T2Evidence]):
    role = Role.T2
