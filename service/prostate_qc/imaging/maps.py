"""The volumes that an assessment produces, for pictures and exports."""

from dataclasses import dataclass
from typing import Self

from prostate_qc.imaging.archive import pack, unpack
from prostate_qc.imaging.volume import Volume


@dataclass(frozen=True)
class Maps:
    """Each covers a box around the gland, on a grid of its own: resample them to where they are shown.

    The glands are probabilities, outlined at 0.5; `dwi_gland` lies where the DWI shows the gland. Tissue at
    T2 point x appears in the DWI at x + `displacement`(x). `local_mm` is the length of that field less the
    bulk shift and the patient's rotation. `unwarped` is the DWI moved back onto the T2.
    """

    t2_gland: Volume
    dwi_gland: Volume
    displacement: Volume
    local_mm: Volume
    unwarped: Volume

    def to_bytes(self) -> bytes:
        """Pack the maps for the cache."""
        return pack(vars(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Undo `to_bytes`."""
        return cls(**unpack(data)[0])
