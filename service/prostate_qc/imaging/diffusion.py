"""The images of one diffusion scan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from prostate_qc.imaging.volume import Volume
from prostate_qc.results import PhaseDirection

LOW_B = 200.0  # s/mm²; up to here an image shows anatomy rather than diffusion
HIGH_B = 1400.0  # PI-RADS v2.1 asks for at least this
ADC, UNLABELLED = "ADC", "the given diffusion volume"


def b_name(b_value: float, *, calculated: bool = False) -> str:
    """Name the image at a b-value, as results and pictures do."""
    return f"{'calculated ' * calculated}b={b_value:g}"


@dataclass(frozen=True)
class Diffusion:
    """One trace volume per b-value (s/mm²), each with its own geometry.

    `acquired` may be empty when a console sends only its own `adc` and `calculated` images. A single volume
    of unknown b-value, as from a NIfTI file, is `unlabelled`.
    """

    acquired: dict[float, Volume] = field(default_factory=dict)
    calculated: dict[float, Volume] = field(default_factory=dict)
    adc: Volume | None = None
    unlabelled: Volume | None = None
    phase_direction: PhaseDirection | None = None

    def named(self) -> dict[str, Volume]:
        """List every image under its name: the least weighted acquired one first, then the maps."""
        images = {UNLABELLED: self.unlabelled}
        images |= {b_name(b): volume for b, volume in sorted(self.acquired.items())} | {ADC: self.adc}
        images |= {b_name(b, calculated=True): volume for b, volume in sorted(self.calculated.items())}
        return {name: volume for name, volume in images.items() if volume is not None}

    @classmethod
    def from_named(cls, images: dict[str, Volume], phase_direction: PhaseDirection | None) -> Self:
        """Undo `named`."""

        def by_b(prefix: str) -> dict[float, Volume]:
            chosen = [name for name in images if name.startswith(prefix)]
            return dict(sorted((float(name.removeprefix(prefix)), images[name]) for name in chosen))

        return cls(
            by_b("b="), by_b("calculated b="), images.get(ADC), images.get(UNLABELLED), phase_direction
        )

    def each(self, change: Callable[[Volume], Volume]) -> Self:
        """Apply one change to every image."""
        changed = {name: change(volume) for name, volume in self.named().items()}
        return self.from_named(changed, self.phase_direction)
