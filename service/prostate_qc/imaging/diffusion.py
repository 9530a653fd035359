"""The images of one diffusion attempt."""

from dataclasses import dataclass, field

from prostate_qc.imaging.volume import Volume
from prostate_qc.results import PhaseAxis


@dataclass(frozen=True)
class Diffusion:
    """One trace volume per b-value (s/mm²), each with its own geometry.

    `acquired` may be empty when a console sends only `adc` and `calculated` images. A single volume of
    unknown b-value, as from a NIfTI file, is `unlabelled`. `phase_axis` refers to the volumes' own axes.
    """

    acquired: dict[float, Volume] = field(default_factory=dict)
    calculated: dict[float, Volume] = field(default_factory=dict)
    adc: Volume | None = None
    unlabelled: Volume | None = None
    phase_axis: PhaseAxis | None = None
