"""One image of a diffusion scan in the box round the gland, with what several checks measure on it."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy import fft

from prostate_qc.checks.dwi.box import Box
from prostate_qc.imaging.diffusion import LOW_B
from prostate_qc.imaging.volume import Array

GLAND_ADC = 1.4e-3  # mm²/s: between the transition zone's and the peripheral zone's
ADC_UNITS = (1, 1e-3, 1e-6)  # mm²/s, in which consoles store a map
ORGANS, DETAIL = (1 / 30, 0.7), (1 / 7, 0.35)  # bands: the middle in cycles per mm, and the width in octaves
LEAST_CONTINUITY, CHANCE_DEVIATIONS = 0.12, 4.0  # of the correlation between neighbouring slices
LEAST_SPREAD = 0.01  # of an image's own level: less is a constant, and its rounding


class Kind(Enum):
    ACQUIRED = auto()
    UNLABELLED = auto()
    ADC = auto()
    CALCULATED = auto()


@dataclass(frozen=True, eq=False)
class Image:
    """`whole` lies on `box.whole`. `b` is in s/mm², and 0 for an ADC map."""

    name: str
    kind: Kind
    b: float
    whole: Array
    box: Box

    @property
    def is_map(self) -> bool:
        return self.kind in (Kind.ADC, Kind.CALCULATED)

    @cached_property
    def voxels(self) -> Array:
        """Those in the box, scaled so that no unit of intensity overflows when it is squared."""
        return self.whole[self.box.cut] / np.float32(self.scale)

    @cached_property
    def scale(self) -> float:
        """What 1 in `voxels` is in the image as it was sent."""
        return float(np.abs(self.whole[self.box.cut]).mean(dtype=float)) or 1.0

    @cached_property
    def smooth(self) -> Array:
        return self.box.smoothed(self.voxels)

    @cached_property
    def level(self) -> float:
        """The gland's median."""
        return max(float(np.median(self.smooth[self.box.gland])), 1e-6)

    @cached_property
    def intact_level(self) -> float:
        """The level of the gland's intact part, even if a void takes up most of it, or all."""
        inside, outside = (self.smooth[mask] for mask in (self.box.gland, ~self.box.gland))
        least = [0.6 * np.percentile(inside, 85), np.median(outside) if self.b <= LOW_B else 0]
        return float(max(self.level, *least))

    @cached_property
    def spectrum(self) -> Array:
        """Each slice's cosine transform, at `box.frequencies`."""
        return fft.dctn(self.voxels, axes=(1, 2), norm="ortho")

    def _band(self, cycles_per_mm: float, octaves: float) -> Array:
        """Make the gain of a filter that keeps one band, scaled so that white noise keeps its deviation."""
        radius = np.maximum(np.hypot(*self.box.frequencies), 1e-6)
        gain = np.exp(-0.5 * (np.log2(radius / cycles_per_mm) / octaves) ** 2)
        return gain / np.sqrt(np.mean(gain**2))

    @cached_property
    def detail(self) -> Array:
        """What is a little finer than a 10 mm lesion."""
        return fft.idctn(self.spectrum * self._band(*DETAIL), axes=(1, 2), norm="ortho")

    @cached_property
    def spread(self) -> float:
        """The deviation within a typical slice, as a share of the image's level."""
        in_box = np.median(self.voxels[self.box.broad_slices].std(axis=(1, 2)))
        return float(min(in_box, self.voxels[self.box.core].std()) if self.is_map else in_box)

    @cached_property
    def continuity(self) -> Array:
        """The correlation of each slice with the next, at the scale of organs. That of noise is 0."""
        organs = self.spectrum * self._band(*ORGANS)
        organs /= np.sqrt(np.square(organs).sum(axis=(1, 2), keepdims=True)) + 1e-6
        return np.einsum("zyx,zyx->z", organs[1:], organs[:-1])

    @cached_property
    def shows_anatomy(self) -> bool:
        """Whether it is more than a constant or noise."""
        power = self._band(*ORGANS) ** 2
        chance = np.sqrt(np.sum(power**2) / len(self.continuity)) / np.sum(power)
        least = max(LEAST_CONTINUITY, CHANCE_DEVIATIONS * chance)
        return bool(self.spread >= LEAST_SPREAD and self.continuity.mean() >= least)

    @cached_property
    def edges(self) -> np.ndarray:
        """Each slice's Fourier transform of which way its edges run, with a norm of 1.

        Doubling the gradient's angle makes an edge the same whichever side is bright, as it must be between
        b-values, and strong edges count no more than clear ones.
        """
        down, across = np.gradient(self.smooth, *self.box.pixel_mm.tolist(), axis=(1, 2))
        gradient, power = across + 1j * down, across**2 + down**2
        field = gradient**2 * (self.box.window / (power + np.mean(power) / 2 + 1e-12))
        field -= field.mean(axis=(1, 2), keepdims=True) * self.box.window / self.box.window.mean()
        field /= np.sqrt((field.real**2 + field.imag**2).sum(axis=(1, 2), keepdims=True)) + 1e-12
        shape = [fft.next_fast_len(count) for count in field.shape[1:]]
        return fft.fft2(field.astype(np.complex64), shape)

    def likeness(self, apart: int) -> float:
        """Correlate the edges of slices that lie so many apart."""
        return max(float(np.vdot(self.edges[apart:], self.edges[:-apart]).real) / self.edges[apart:].size, 0)

    @cached_property
    def clarity(self) -> float:
        """How well its edges run on from one slice to the next."""
        return self.likeness(1)


def adc_between(low: Image, high: Image) -> Array:
    """Give the apparent ADC between two acquired images, in mm²/s."""
    ratio = np.maximum(low.smooth, 1e-3) / np.maximum(high.smooth, 1e-3) * (low.scale / high.scale)
    return np.log(ratio) / (high.b - low.b)
