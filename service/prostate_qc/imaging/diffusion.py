"""The images of one diffusion scan."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.orientation import phase_direction
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import PhaseAxis, PhaseDirection

LOW_B = 200.0  # s/mm²; up to here an image shows anatomy rather than diffusion
HIGH_B = 1400.0  # PI-RADS v2.1 asks for at least this
LEAST_B_RANGE = 300.0  # two b-values that lie closer give no usable ADC
LARGEST_B = 10_000.0  # beyond any clinical scanner's
ADC, UNLABELLED = "ADC", "the given diffusion volume"


def b_name(b_value: float, *, calculated: bool = False) -> str:
    """Name the image at a b-value, as results and pictures do."""
    return f"{'calculated ' * calculated}b={b_value:g}"


@dataclass(frozen=True)
class Diffusion:
    """One trace volume per b-value (s/mm²), each with its own geometry.

    `acquired` may be empty when a console sends only its own `adc` and `calculated` images. A single volume
    of unknown b-value, as from a NIfTI file, is `unlabelled`. Gas moves between scans, so the images share
    one field only if the scan `is_one_acquisition`.
    """

    acquired: dict[float, Volume] = field(default_factory=dict)
    calculated: dict[float, Volume] = field(default_factory=dict)
    adc: Volume | None = None
    unlabelled: Volume | None = None
    phase_direction: PhaseDirection | None = None
    is_one_acquisition: bool = True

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

    def each_alone(self) -> dict[str, Self]:
        """Split off the lowest b-value, the highest and the ADC map, each as a scan of its own."""
        images = self.named()
        b_values = self.acquired or self.calculated
        names = [b_name(pick(b_values), calculated=not self.acquired) for pick in (min, max) if b_values]
        return {
            name: self.from_named({name: image}, self.phase_direction)
            for name, image in images.items()
            if name in {*names, ADC, UNLABELLED}
        }

    def each(self, change: Callable[[Volume], Volume]) -> Self:
        """Apply one change to every image."""
        changed = {name: change(volume) for name, volume in self.named().items()}
        return replace(
            self.from_named(changed, self.phase_direction), is_one_acquisition=self.is_one_acquisition
        )


def diffusion_of(volumes: Sequence[Volume], contrast: str | None, phase_axis: PhaseAxis | None) -> Diffusion:
    """Make a scan of volumes that have no headers.

    `contrast` names each volume in turn, as in `adc`, `1400` or `50, 400, 800`. Without it, the brightest
    volume is taken, and its contrast is left to be worked out.
    """
    direction = phase_direction(phase_axis, volumes[0].grid)
    if not (words := re.findall(r"[^,;\s]+", re.sub(r"b\s*=?\s*", "", (contrast or "").lower()))):
        return Diffusion(unlabelled=brightest(volumes), phase_direction=direction)
    if not all(
        word == "adc" or (re.fullmatch(r"\d+(\.\d*)?", word) and float(word) <= LARGEST_B) for word in words
    ):
        raise ProstateQCError(
            f"The contrast '{contrast}' is not understood. Give adc, a b-value such as 1400, or a list such "
            "as 50,400,800."
        )
    if len(words) != len(volumes):
        raise ProstateQCError(
            f"The contrast '{contrast}' names {len(words)} volumes, but there are {len(volumes)}."
        )
    groups: dict[str, list[Volume]] = {}
    for word, volume in zip(words, volumes, strict=True):
        groups.setdefault(ADC if word == "adc" else b_name(float(word)), []).append(volume)
    means = {
        name: Volume(np.mean([each.voxels for each in group], 0), group[0].affine)
        for name, group in groups.items()
    }
    return Diffusion.from_named(means, direction)


def brightest(volumes: Sequence[Volume]) -> Volume:
    """Pick the brightest volume, which in diffusion has the lowest b-value."""
    return max(volumes, key=lambda volume: float(np.nanmean(volume.voxels)))
