"""What goes wrong while a turbo spin echo fills its k-space.

Each function takes slices (..., y, x), with the phase axis along x, and gives their magnitude.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from prostate_qc.imaging.volume import Array

Window = Literal["gaussian", "cut", "smear"]
FWHM_PER_SIGMA = 2.355
FWHM_PER_PIXEL = 1.2  # of the sinc that a k-space cut off at the pixel's Nyquist frequency gives
CYCLES_PER_MM = 0.04  # the phase that tissue gathers as it moves through the slice's gradients
ECHO_TRAIN = (8, 33)  # the range of lengths in prostate protocols


def moved(
    image: Array, pixel_mm: float, poses_mm: Array, part: Array | float = 1.0, beyond: Array | None = None
) -> Array:
    """Let each line find the patient elsewhere. Only `part` of him, from 0 to 1, moves.

    The rows of `poses_mm` (4, x) are a shift along x, one along y, a turn, and a shift towards `beyond`, the
    next slice. Without that slice the last becomes an error of phase.
    """
    height, width = image.shape[-2:]
    across, along, turn, depth = (poses_mm / pixel_mm).astype(np.float32)
    lines = fft.fft(image * part)
    if beyond is not None:
        lines += (fft.fft(beyond * part) - lines) * np.minimum(np.abs(depth) * pixel_mm / 3, 1)
    rows = np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    lines *= _turned(
        _frequencies(width) * (across + turn * rows) + (beyond is None) * CYCLES_PER_MM * pixel_mm * depth
    )
    spectrum = fft.fft(lines, axis=-2) * _turned(_frequencies(height)[:, None] * along)
    return np.abs(fft.ifft2(spectrum) + image * (1 - part))


def doubled(image: Array, shifts_px: Array, shares: Array) -> Array:
    """Let each of a scan's averages find the patient elsewhere, by a row (x, y) of `shifts_px`."""
    height, width = image.shape[-2:]
    along_x, along_y = _frequencies(width)[: width // 2 + 1], _frequencies(height)[:, None]
    mixture = sum(
        np.float32(share) * _turned(x * along_x) * _turned(y * along_y)
        for (x, y), share in zip(shifts_px, shares, strict=True)
    )
    return np.abs(fft.irfft2(fft.rfft2(image) * mixture, (height, width)))


def any_poses(lines: int, rng: np.random.Generator) -> Array:
    """Draw any kind of movement, of about 1 mm, under any order of the lines."""
    shots = _shot_of_each_line(lines, rng)
    return _path(int(shots.max()) + 1, rng)[:, shots]


def _shot_of_each_line(lines: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Shots mostly take interleaved lines; some sequences take them in order, or scattered."""
    order, kind = fft.fftshift(np.arange(lines)), rng.random()
    if kind < 0.5:
        return order % max(4, lines // int(rng.integers(*ECHO_TRAIN)))
    return order // int(rng.integers(1, 9)) if kind < 0.87 else rng.permutation(lines)


def _path(shots: int, rng: np.random.Generator) -> Array:
    """Draw four coordinates for each shot: jerks, a drift, breathing or restlessness."""
    kind, time = rng.random(), np.linspace(0, 1, shots)
    if kind < 0.45:
        jerks = np.sort(np.clip(rng.normal(0.5, rng.uniform(0.05, 0.25), rng.integers(1, 7)), 0.1, 0.9))
        path = rng.normal(size=(4, len(jerks) + 1))[:, np.searchsorted(jerks, time)]
    elif kind < 0.6:
        path = rng.normal(size=(4, shots)).cumsum(1)
    elif kind < 0.72:
        path = rng.normal(size=(4, 1)) * np.sin(rng.uniform(0.5, 3) * np.arange(shots) + rng.uniform(0, 6))
    else:
        path = rng.normal(size=(4, shots)) * (rng.random(shots) < rng.uniform(0.2, 1.5))
    path = (path - np.median(path, 1, keepdims=True)) * rng.uniform(0, 1, (4, 1)) ** 1.5
    path[2:] *= rng.random((2, 1)) < 0.5
    return path / max(float(np.sqrt((path[:2] ** 2).sum(0).mean())), 0.3 * float(np.abs(path).max()), 1e-6)


def ghosted(image: Array, strength: float, rng: np.random.Generator) -> Array:
    """Modulate the lines periodically, which lays copies of the image along the phase axis."""
    width, kind = image.shape[-1], rng.random()
    line = np.rint(fft.fftfreq(width) * width)
    if kind < 0.3:  # every few lines are too weak or too strong
        period = int(rng.integers(2, 9))
        is_hit = (line % period == rng.integers(period)) & (np.abs(line) > rng.integers(0, 4))
        modulation = 1 + is_hit * rng.choice([-1, -1, 1]) * min(strength * period**0.5 * 1.4, 1.3)
    else:
        share = rng.choice([1 / 2, 1 / 3, 1 / 4, rng.uniform(0.08, 0.5)]) * rng.choice([-1, 1])
        ramp = np.exp(-2j * np.pi * line * round(share * width) / width)
        phase = np.exp(1j * rng.choice([0, 0, rng.uniform(0, 2 * np.pi)]))
        copies = ramp if kind < 0.7 or abs(share) == 0.5 else ramp + 1 / ramp + rng.random() * ramp**2
        modulation = 1 + strength * phase * copies
    return np.abs(fft.ifft(fft.fft(image) * modulation.astype(np.complex64)))


def wrapped(image: Array, outside: Array, strength: float, reach: float, rng: np.random.Generator) -> Array:
    """Fold the tissue `outside` the field of view in from the edges, over `reach` of the image's width."""
    height, width = image.shape[-2:]
    rows, columns = np.linspace(-1, 1, height)[:, None], np.linspace(0, 1, width)
    skin = reach - rng.uniform(0, 0.25) * (rows - rng.uniform(-0.3, 0.3)) ** 2
    sides = [(columns,), (1 - columns,), (columns, 1 - columns), (columns, 1 - columns)][rng.integers(4)]
    inside = np.max([np.clip((skin - side) * width / 2, 0, 1) for side in sides], 0).astype(np.float32)
    phase = np.complex64(np.exp(1j * rng.choice([0, 0, rng.uniform(0, 1.6)])))
    return np.abs(image + np.float32(strength) * phase * inside * outside)


def blurred(image: Array, widths_px: tuple[float, float], window: Window = "gaussian") -> Array:
    """Weaken the outer k-space, so that a point spreads to these widths at half maximum along y and x."""
    along_y, along_x = (
        _window(_frequencies(count) * width, window)
        for count, width in zip(image.shape[-2:], widths_px, strict=True)
    )
    spectrum = fft.rfft2(image) * along_y[:, None] * along_x[: image.shape[-1] // 2 + 1]
    return np.abs(fft.irfft2(spectrum, image.shape[-2:]))


def _window(cycles: Array, window: Window) -> Array:
    if window == "gaussian":
        return np.exp(-2 * (np.pi * cycles / FWHM_PER_SIGMA) ** 2).astype(np.float32)
    shape = np.abs(cycles) <= FWHM_PER_PIXEL / 2 if window == "cut" else np.sinc(cycles * 1.25)
    return shape.astype(np.float32)


def noisy(image: Array, deviation: Array | float, rng: np.random.Generator) -> Array:
    """Add complex Gaussian noise, which leaves Rician noise in the magnitude."""
    real, imaginary = np.float32(deviation) * rng.standard_normal((2, *image.shape), np.float32)
    return np.sqrt((image + real) ** 2 + imaginary**2)


def spiked(image: Array, amplitude: float, rng: np.random.Generator) -> Array:
    """Add a spike to k-space, which lays stripes of this amplitude over the image."""
    height, width = image.shape[-2:]
    cycles, angle = rng.uniform(0.04, 0.4), rng.uniform(0, np.pi)
    wave = cycles * (np.cos(angle) * np.arange(width) + np.sin(angle) * np.arange(height)[:, None])
    return np.abs(image + np.float32(amplitude) * _turned(wave))


def _frequencies(count: int) -> Array:
    return fft.fftfreq(count).astype(np.float32)


def _turned(cycles: Array) -> NDArray[np.complex64]:
    angle = (2 * np.pi * cycles).astype(np.float32)
    return np.stack([np.cos(angle), -np.sin(angle)], -1).view(np.complex64)[..., 0]
