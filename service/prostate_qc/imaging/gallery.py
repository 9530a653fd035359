"""The images that can be shown of one scan, each under a title that says who made it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from prostate_qc.imaging.adc import fitted_adc
from prostate_qc.imaging.diffusion import ADC, HIGH_B, UNLABELLED, b_name
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import DwiVerdict

T2 = "T2"
BY_US = "calculated here"


@dataclass(frozen=True)
class Titled:
    """`name` is what results call the image, and empty for one that the console does not have."""

    name: str
    title: str
    volume: Volume


@dataclass(frozen=True)
class Gallery:
    """A T2 with the gland's outline, if that may be shown. A DWI adds its `pair`, and `maps` if measured."""

    t2: Titled
    gland: Volume | None = None
    pair: Pair | None = None
    maps: Maps | None = None

    @classmethod
    def of_t2(cls, t2: Volume, gland: Volume | None = None) -> Self:
        """Gather the images of a T2 alone."""
        return cls(Titled(T2, T2, t2), gland)

    @classmethod
    def of_pair(cls, pair: Pair, maps: Maps | None = None, verdict: DwiVerdict | None = None) -> Self:
        """Gather a DWI's images. Of `maps` only the T2's outline stays unless the verdict trusts the warp."""
        is_trusted = verdict is None or verdict.displacement.local_p95_mm is not None
        alone = cls.of_t2(pair.t2, maps.t2_gland if maps else None)
        return replace(alone, pair=pair, maps=maps if is_trusted else None)

    @cached_property
    def sent(self) -> dict[str, Titled]:
        """The diffusion images on the console's own pixels, by name."""
        named = self.pair.sent.named() if self.pair else {}
        return {name: Titled(name, _title(name), volume) for name, volume in named.items()}

    @cached_property
    def low(self) -> Titled | None:
        """The image that the warp is measured on."""
        if self.pair is None:
            return None
        name = self.pair.images_used
        return self.sent.get(name) or Titled(name, _title(name), self.pair.low)

    @cached_property
    def high(self) -> Titled | None:
        """The high b-value that will be read: the console's if it sent one, else ours."""
        if (pair := self.pair) is None:
            return None
        sent = {b: b_name(b, calculated=True) for b in pair.sent.calculated}
        sent |= {b: b_name(b) for b in pair.sent.acquired}
        if sent and max(sent) >= pair.high_b:
            return self.sent[sent[max(sent)]]
        if pair.high_b != HIGH_B:  # a pair of release 0.1.0, or one without weighted images
            return Titled("", b_name(pair.high_b), pair.high) if pair.high_b else self.low
        return Titled("", f"{b_name(HIGH_B)}, {BY_US if sent else 'may be calculated'}", pair.high)

    @cached_property
    def adc(self) -> Titled | None:
        """The console's ADC map, else one fitted to the acquired b-values."""
        if ADC in self.sent or self.pair is None or len(self.pair.sent.acquired) < 2:
            return self.sent.get(ADC)
        fitted, acquired = fitted_adc(self.pair.sent.acquired), self.pair.sent.acquired
        signal = acquired[min(acquired)].resampled(fitted.grid).voxels
        is_tissue = signal > 0.05 * np.percentile(signal, 99)  # consoles blank the air too
        return Titled("", f"{ADC}, {BY_US}", Volume(fitted.voxels * is_tissue, fitted.affine))

    def named(self, name: str) -> Titled | None:
        """Find the image that a check's place names. One that was never sent is one of ours."""
        if name == T2 or name in self.sent:
            return self.sent.get(name, self.t2)
        return self.adc if ADC in name else self.low if self.low and name == self.low.name else self.high


def _title(name: str) -> str:
    if name == UNLABELLED:
        return "DWI"
    plain = name.removeprefix("calculated ")
    return name if plain == name else f"{plain}, calculated by the console"
