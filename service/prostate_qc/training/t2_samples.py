"""Slices of real T2s, varied as sound scans vary, then spoiled, each with the damage that was done to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from prostate_qc.imaging.volume import Array
from prostate_qc.measure.t2.damage import KINDS
from prostate_qc.measure.t2.patches import CELLS, PATCH_MM, PATCH_PX, PIXEL_MM, patch_of, signal_of
from prostate_qc.simulation.faults import t2_kspace as kspace

OWN_NOISE = 0.06  # of the gland's signal in a patch: about that of a 3 T scan before any is added
_CYCLES_PER_MM = np.hypot(fft.fftfreq(PATCH_PX, PIXEL_MM)[:, None], fft.rfftfreq(PATCH_PX, PIXEL_MM))
# What a reader looks at: finer than shading (a Gaussian of 10 mm) and coarser than grain (one of 0.6 mm).
_DETAIL = np.subtract(*(np.exp(-2 * (np.pi * mm * _CYCLES_PER_MM) ** 2) for mm in (0.6, 10))).astype("f")


@dataclass(frozen=True, eq=False)
class Source:
    """Sound slices (z, y, x). `centre` (x, y, z) and `depth`, in slices either side, say where to look."""

    slices: Array
    pixel_mm: float
    resolution_px: float
    centre: Array
    depth: float
    weight: float


class Sample(NamedTuple):
    """A patch, its maps of artefact and noise as shares of the signal, its blur, and its artefact's kind."""

    patch: Array
    artefact: Array
    noise: Array
    blur_mm: float
    kind: int


@dataclass(frozen=True, eq=False)
class _Strip:
    """The rows of a slice that cross the patch. The phase axis runs along them."""

    image: Array
    beyond: Array
    centre_px: Array
    pixel_mm: float
    resolution_mm: float

    def patch(self, image: Array, offset_mm: Array | float = 0.0) -> Array:
        return patch_of(image, self.centre_px + offset_mm / self.pixel_mm, np.full(2, self.pixel_mm))

    def blob(self, offset_mm: Array, radii_mm: Array) -> Array:
        """Give each pixel's squared distance from a point, in units of these radii."""
        x, y = (
            (((np.arange(count) - centre) * self.pixel_mm - offset) / radius).astype(np.float32) ** 2
            for count, centre, offset, radius in zip(
                self.image.shape[::-1], self.centre_px, offset_mm, radii_mm, strict=True
            )
        )
        return x + y[:, None]


def draw_sample(sources: Sequence[Source], rng: np.random.Generator) -> Sample:
    """Draw a slice, and give it any of an artefact, a blur and noise, or none."""
    strip = _draw_strip(sources, rng)
    image, blur_mm = _varied(strip, rng), strip.resolution_mm
    if rng.random() < 0.28:
        image, added_mm = _blurred(image, strip.pixel_mm, rng)
        blur_mm = float(np.hypot(blur_mm, added_mm))
    patch, kind = strip.patch(image), int(rng.choice(len(KINDS), p=[0.5, 0.25, 0.25]))
    artefact, noise = np.zeros((2, CELLS, CELLS), np.float32)
    if rng.random() < (0.6 if blur_mm < 2.1 else 0.15):
        spoiled = _spoiled(image, strip, KINDS[kind], sources, rng)
        sound, patch = patch, strip.patch(spoiled)
        artefact, image = _share(_artefact(strip, image, sound, patch), sound), spoiled
    if rng.random() < 0.45:
        is_faint = rng.random() < (0.8 if artefact.any() or blur_mm > 2 else 0.3)
        sound, patch = patch, strip.patch(_noisy(image, signal_of(patch), is_faint, rng))
        noise = _share(_without_level(patch - sound), patch)
    return Sample(patch / signal_of(patch), artefact, np.hypot(noise, OWN_NOISE), blur_mm, kind)


def _draw_strip(sources: Sequence[Source], rng: np.random.Generator) -> _Strip:
    weights = np.array([source.weight for source in sources])
    source = sources[rng.choice(len(sources), p=weights / weights.sum())]
    index = int(
        np.clip(round(source.centre[2] + source.depth * rng.uniform(-1, 1)), 0, len(source.slices) - 2)
    )
    least = (
        rng.choice([0.5, 0.9]) if source.pixel_mm > 1 else 0.7
    )  # shrunk, a coarse copy stands in for a fine scan
    pixel_mm = source.pixel_mm * rng.uniform(least, 1.15 if source.pixel_mm > 1 else 1.4)
    pair, centre = (
        source.slices[index : index + 2],
        source.centre[:2] + rng.normal(0, rng.choice([3, 3, 14]), 2) / pixel_mm,
    )
    if rng.random() < 0.5:
        pair, centre = pair.transpose(0, 2, 1), centre[::-1]
    size = np.array(pair.shape[:0:-1])
    centre = np.clip(
        centre,
        np.minimum(0.42 * PATCH_MM / pixel_mm, size / 2),
        np.maximum(size - 0.42 * PATCH_MM / pixel_mm, size / 2),
    )
    rows = min(fft.next_fast_len(int(1.08 * PATCH_MM / pixel_mm), real=True), size[1])
    top = int(np.clip(centre[1] - rows / 2, 0, size[1] - rows))
    image, beyond = np.ascontiguousarray(pair[:, top : top + rows], np.float32)
    return _Strip(image, beyond, centre - [0, top], pixel_mm, source.resolution_px * pixel_mm)


def _varied(strip: _Strip, rng: np.random.Generator) -> Array:
    """Change a slice as protocols, coils, filters and diseases do, none of which is a fault."""
    image = strip.image
    if rng.random() < 0.15:  # a thicker slice
        image = image + np.float32(rng.uniform(0.1, 0.4)) * (strip.beyond - image)
    x, y = strip.centre_px.astype(int)
    reach = int(15 / strip.pixel_mm)
    image = image / max(
        float(image[max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach].mean()),
        0.3 * float(image.mean()),
        1e-9,
    )
    image = (image + np.float32(rng.choice([0, rng.uniform(0, 0.25)]))) ** np.float32(
        np.exp(rng.normal(0, 0.2))
    )
    if rng.random() < 0.15:  # a treated gland: dark, and with little structure
        inside = np.clip(4 - 4 * strip.blob(np.zeros(2), rng.uniform(15, 28, 2)), 0, 1)
        image = image + inside * np.float32(rng.uniform(0.3, 0.7)) * (
            np.float32(rng.uniform(0.4, 0.9)) - image
        )
    for _ in range(rng.integers(1, 4) * (rng.random() < 0.3)):  # a tumour, a cyst, a cavity or a spacer
        radii = rng.uniform(3, 16) * np.exp(rng.normal(0, 0.3, 2))
        edge = float(radii.min()) / rng.uniform(1, 4)
        inside = np.clip(edge * (1 - strip.blob(rng.normal(0, 13, 2), radii)), 0, 1)
        level = rng.choice([rng.uniform(0.03, 0.7), rng.uniform(1.5, 3)])
        image = image + inside * (
            np.float32(level) + np.float32(rng.uniform(0, 0.3)) * (image - 1) * min(level, 1) - image
        )
    for _ in range(rng.integers(1, 16) * (rng.random() < 0.08)):  # seeds, clips and calcifications
        image = image * np.clip(
            strip.blob(rng.normal(0, 11, 2), np.full(2, rng.uniform(0.8, 3))) * 2 - 1, 0.05, 1
        )
    if (kind := rng.random()) < 0.2:
        image = _denoised(image, rng.uniform(0.05, 0.22))
    elif kind < 0.3:  # edge enhancement
        image = image + np.float32(rng.uniform(0.3, 1)) * (image - ndimage.uniform_filter(image, 3))
    if rng.random() < 0.35:  # a coil nearby
        angle, radius_mm = rng.uniform(0, 2 * np.pi), rng.uniform(20, 70)
        near = strip.blob(
            rng.uniform(25, 70) * np.array([np.cos(angle), np.sin(angle)]), np.full(2, radius_mm)
        )
        image = image * (np.float32(rng.uniform(0.03, 0.6)) + 1 / (1 + near) ** 1.5)
    if rng.random() < 0.05:  # cropped and padded
        image = image * (strip.blob(np.zeros(2), rng.permutation([rng.uniform(33, 50), 1e4])) < 1)
    return np.maximum(image, 0, dtype=np.float32)


def _denoised(image: Array, deviation: float) -> Array:
    """Smooth what varies by less than `deviation`, and keep edges."""
    mean = ndimage.uniform_filter(image, 3)
    variance = np.maximum(ndimage.uniform_filter(image**2, 3) - mean**2, 0)
    return mean + (image - mean) * variance / (variance + np.float32(deviation**2))


def _blurred(image: Array, pixel_mm: float, rng: np.random.Generator) -> tuple[Array, float]:
    widths_mm = np.exp(rng.normal(0.9, 0.55)) * rng.permutation([1, rng.choice([1, 1, rng.random()])])
    if rng.random() < 0.12 and (step := round(widths_mm.max() / pixel_mm / kspace.FWHM_PER_PIXEL)) > 1:
        coarse = ndimage.uniform_filter(image, step)[step // 2 :: step, step // 2 :: step]
        rows, columns = (
            np.minimum(np.arange(a) // step, b - 1) for a, b in zip(image.shape, coarse.shape, strict=True)
        )
        return coarse[rows][:, columns], step * pixel_mm * kspace.FWHM_PER_PIXEL
    window = rng.choice(["gaussian", "gaussian", "gaussian", "cut", "smear"])
    return kspace.blurred(image, tuple(widths_mm / pixel_mm), window), float(np.sqrt((widths_mm**2).mean()))


def _spoiled(
    image: Array, strip: _Strip, kind: str, sources: Sequence[Source], rng: np.random.Generator
) -> Array:
    if kind == "ghosts":
        return kspace.ghosted(image, rng.uniform(0.04, 0.7), rng)
    if kind == "wrap":
        outside = np.roll(image, int(image.shape[1] * rng.uniform(0.3, 0.7)), 1)[:, :: rng.choice([-1, 1])]
        if rng.random() < 0.4:
            other = _draw_strip(sources, rng).image
            rows, columns = (np.arange(a) % b for a, b in zip(image.shape, other.shape, strict=True))
            outside = np.roll(other[rows][:, columns], image.shape[1] // 2, 1)
            outside = outside * (image.mean() / max(outside.mean(), 1e-9))
        if rng.random() < 0.2:  # fat from under the skin, which has little structure
            outside = 0.25 * outside + np.float32(0.75 * np.percentile(image[::4, ::4], 90))
        reach = rng.choice([rng.uniform(0.25, 0.65), 2])
        return kspace.wrapped(image, outside, rng.uniform(0.15, 1.1), reach, rng)
    if rng.random() < 0.1:
        count = rng.integers(2, 5)
        shifts_mm = rng.normal(size=(count, 2)) * rng.permutation([1, rng.random()]) * rng.uniform(1, 5)
        return kspace.doubled(image, shifts_mm / strip.pixel_mm, rng.dirichlet(np.full(count, 8)))
    part: Array | float = 1.0
    if rng.random() < 0.15:  # the rectum or the bladder alone
        part = np.clip(2 - 2 * strip.blob(rng.normal(0, 22, 2), rng.uniform(18, 45, 2)), 0, 1)
    beyond = None
    if rng.random() < 0.25:
        beyond = (
            image
            * (strip.beyond + 1e-9 + 0.1 * strip.image.mean())
            / (strip.image + 1e-9 + 0.1 * strip.image.mean())
        )
    poses_mm = kspace.any_poses(image.shape[1], rng) * np.exp(rng.normal(0.9, 0.75))
    return kspace.moved(image, strip.pixel_mm, poses_mm, part, beyond)


def _noisy(image: Array, signal: float, is_faint: bool, rng: np.random.Generator) -> Array:
    deviation = signal * (rng.uniform(0.02, 0.18) if is_faint else np.exp(rng.normal(-1, 0.75)))
    if (kind := rng.random()) < 0.6:
        return kspace.noisy(image, deviation, rng)
    grain = rng.standard_normal(image.shape, np.float32)
    if kind < 0.8:  # interpolated, and so coarser than the pixels
        grain = ndimage.gaussian_filter(grain, rng.uniform(0.4, 1.1), truncate=2)
    summed = image + np.float32(deviation / grain.std()) * grain
    return np.abs(summed) if rng.random() < 0.5 else np.maximum(summed, 0)


def _artefact(strip: _Strip, sound: Array, sound_patch: Array, spoiled_patch: Array) -> Array:
    """Give the detail that a spoiled patch has wrong. A shift or a gain of the whole is no artefact."""
    before, after = fft.rfft2(sound_patch) * _DETAIL, fft.rfft2(spoiled_patch) * _DETAIL
    match = fft.fftshift(fft.irfft2(after * before.conj() * _CYCLES_PER_MM))[32:-32, 32:-32]
    shift_px = np.array(np.unravel_index(match.argmax(), match.shape)[::-1]) - 32
    if shift_px.any():
        before = fft.rfft2(strip.patch(sound, -shift_px * PIXEL_MM)) * _DETAIL
    right, seen = fft.irfft2(before), fft.irfft2(after)
    gain = (right * seen)[16:-16, 16:-16].sum() / max((right**2)[16:-16, 16:-16].sum(), 1e-9)
    return seen - np.clip(gain, 0.8, 1.1) * right


def _cells(image: Array) -> Array:
    return image.reshape(CELLS, -1, CELLS, PATCH_PX // CELLS).mean((1, 3))


def _without_level(image: Array) -> Array:
    return image - np.kron(_cells(image), np.ones((PATCH_PX // CELLS,) * 2, np.float32))


def _share(error: Array, patch: Array) -> Array:
    """Give an error's size in each cell, over the gland's signal or, where it is brighter, the cell's own."""
    return np.sqrt(_cells(error**2)) / np.maximum(_cells(patch), signal_of(patch))
