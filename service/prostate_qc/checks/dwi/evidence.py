"""What the checks of the diffusion images are given."""

from dataclasses import dataclass

from prostate_qc.checks.check import Check
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.results import Role, ScanProtocol


@dataclass(frozen=True, eq=False)
class DwiEvidence:
    """`pair.sent` holds the images. Unless `is_matched`, only `maps.t2_gland` can be relied on.

    Unless `is_t2_fit`, the T2's pixels say nothing, and its outline only where the gland roughly is.
    """

    pair: Pair
    maps: Maps
    protocol: ScanProtocol
    is_matched: bool = True
    is_t2_fit: bool = True


class DwiCheck(Check[DwiEvidence]):
    role = Role.DWI
