"""The faults of a diffusion scan. Each takes a sound subject, a severity and a source of chance."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from prostate_qc.imaging.diffusion import LOW_B, Diffusion
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.simulation.faults.subject import Rng, Subject, moved, regridded

FWHM_PER_SIGMA = 2.355
FAT_ADC = 0.05e-3  # mm²/s: fat's large molecules hardly diffuse


def noise(subject: Subject, percent: float, rng: Rng) -> Diffusion:
    """Add noise to every image, as a percentage of the gland's signal at the lowest b-value."""
    return subject.changed(lambda voxels, _: subject.noisy(voxels, percent / 100, rng))


def blur(subject: Subject, width_mm: float, rng: Rng) -> Diffusion:
    """Smear the slices by a Gaussian of this full width: along the phase axis, or along both."""
    sigma = np.array([1.0, 1.0, 0.0]) * width_mm / FWHM_PER_SIGMA / subject.low.grid.spacing_mm
    sigma[1 - subject.phase_axis] *= rng.integers(2)
    return subject.changed(
        lambda voxels, _: subject.noisy(ndimage.gaussian_filter(voxels, sigma[::-1]), 0.005, rng)
    )


def coarse_pixels(subject: Subject, pixel_mm: float, _: Rng) -> Diffusion:
    """Acquire with larger pixels."""
    spacing_mm = np.array([pixel_mm, pixel_mm, subject.low.grid.spacing_mm[2]])
    return subject.dwi.each(lambda volume: regridded(volume, spacing_mm))


def thick_slices(subject: Subject, slice_mm: float, _: Rng) -> Diffusion:
    """Acquire with thicker slices."""
    spacing_mm = np.array([*subject.low.grid.spacing_mm[:2], slice_mm])
    return subject.dwi.each(lambda volume: regridded(volume, spacing_mm))


def void(subject: Subject, diameter_mm: float, rng: Rng) -> Diffusion:
    """Take the signal out of a ball in every image, as metal or gas does."""
    gain = 1 - subject.ball(subject.low.grid, subject.somewhere(rng), diameter_mm / 2)
    return subject.changed(lambda voxels, _: subject.dimmed(voxels, gain, rng))


def weighted_void(subject: Subject, diameter_mm: float, rng: Rng) -> Diffusion:
    """Take it out of the weighted images alone, as tissue that moves under the gradients does."""
    gain = 1 - subject.ball(subject.low.grid, subject.somewhere(rng), diameter_mm / 2)
    return subject.changed(lambda voxels, b: subject.dimmed(voxels, gain, rng) if b > LOW_B else voxels)


def dropped_slice(subject: Subject, percent: float, rng: Rng) -> Diffusion:
    """Take a share of the signal from one or two slices through the gland, in the top image or in all."""
    grid = subject.low.grid
    first = round(grid.to_index(subject.centre_mm)[2] + subject.somewhere(rng)[2] / grid.spacing_mm[2])
    gain = np.ones((grid.shape[0], 1, 1), np.float32)
    gain[first : first + rng.integers(1, 3)] = 1 - percent / 100
    from_b = rng.choice([0, max(subject.dwi.acquired)])
    return subject.changed(lambda voxels, b: subject.dimmed(voxels, gain, rng) if b >= from_b else voxels)


def dead_coil(subject: Subject, percent: float, rng: Rng) -> Diffusion:
    """Take a share of the signal from the back or the front, fading in across the pelvis."""
    towards_mm = subject.offsets_mm(subject.low.grid)[1] * rng.choice([1, 1, -1]) + rng.uniform(0, 15)
    gain = 1 - percent / 100 / (1 + np.exp(-towards_mm / rng.uniform(10, 22)))
    return subject.changed(lambda voxels, _: subject.dimmed(voxels, gain, rng))


def misregistration(subject: Subject, shift_mm: float, rng: Rng) -> Diffusion:
    """Move the patient, in any direction, between two of the b-values."""
    direction = rng.normal(size=3) * [1, 1, 0.5]
    by_mm = shift_mm * direction / np.linalg.norm(direction)
    from_b = rng.choice([b for b in subject.dwi.acquired if b > LOW_B])
    return subject.changed(
        lambda voxels, b: moved(voxels, subject.low.grid, by_mm) if b >= from_b else voxels
    )


def stagger(subject: Subject, shift_mm: float, rng: Rng) -> Diffusion:
    """Move the patient between the odd and the even slices, which are acquired in two passes."""
    angle = rng.uniform(0, 2 * np.pi)
    half_mm = shift_mm / 2 * np.array([np.cos(angle), np.sin(angle), 0])
    is_odd = (np.arange(subject.low.grid.shape[0]) % 2 == 1)[:, None, None]
    grid = subject.low.grid
    return subject.changed(
        lambda voxels, _: np.where(is_odd, moved(voxels, grid, half_mm), moved(voxels, grid, -half_mm))
    )


def ghosts(subject: Subject, percent: float, rng: Rng) -> Diffusion:
    """Add a copy of each slice, a half to a quarter of the field of view along the phase axis."""
    axis = 2 - subject.phase_axis
    lag = subject.low.grid.shape[axis] // rng.choice([2, 2, 3, 4])
    turn = np.exp(1j * rng.uniform(0, np.pi / 3))  # the copy need not be in phase with the image
    return subject.changed(
        lambda voxels, _: np.abs(voxels + percent / 100 * turn * np.roll(voxels, lag, axis))
    )


def stripes(subject: Subject, percent: float, rng: Rng) -> Diffusion:
    """Put a spike into the raw data of one slice of the top image: a wave, as a percentage of the gland."""
    top_b = max(subject.dwi.acquired)
    x, y, z = subject.offsets_mm(subject.low.grid)
    angle, cycles_per_mm = rng.uniform(0, np.pi), rng.uniform(0.08, 0.18)
    wave = np.exp(2j * np.pi * cycles_per_mm * (x * np.cos(angle) + y * np.sin(angle)))
    strength = percent / 100 * np.median(subject.dwi.acquired[top_b].voxels[subject.inside])
    spike = strength * wave * (np.abs(z) == np.abs(z).min())
    return subject.changed(lambda voxels, b: np.abs(voxels + spike) if b == top_b else voxels)


def fat(subject: Subject, percent: float, rng: Rng) -> Diffusion:
    """Lay unsuppressed fat over the gland, at a percentage of its signal at the lowest b-value.

    It is the fat that the T2 shows, shifted along the phase axis, or a curved band as from under the skin.
    """
    grid = subject.low.grid
    if rng.random() < 0.5:
        t2 = subject.t2.resampled(grid).voxels
        is_dark = ndimage.gaussian_filter(subject.low.voxels, (0, 1, 1)) < 0.4 * subject.level
        is_fat = is_dark & (t2 > 0.9 * np.median(t2[subject.inside])) & ~subject.inside
        by_mm = np.eye(3)[subject.phase_axis] * rng.uniform(15, 30)
        both = [moved(is_fat.astype(np.float32), grid, way * by_mm) for way in (-1, 1)]
        share = max(both, key=lambda each: each[subject.inside].sum())
    else:
        offsets = subject.offsets_mm(grid)
        along, across = offsets[subject.phase_axis], offsets[1 - subject.phase_axis]
        middle = subject.somewhere(rng, 0.6)[subject.phase_axis] + rng.uniform(-0.004, 0.004) * across**2
        share = np.clip((rng.uniform(4, 8) - np.abs(along - middle)) / 2 + 0.5, 0, 1)
    signal = percent / 100 * subject.level * share
    return subject.changed(lambda voxels, b: voxels + signal * np.exp(-b * FAT_ADC))


def _one_replaced(subject: Subject, replacement: Callable[[Array], Array], rng: Rng) -> Diffusion:
    """Replace the top acquired image, or one of the console's maps while the acquired ones stay sound."""
    images = subject.dwi.named()
    name = rng.choice(list(images)[len(subject.dwi.acquired) - 1 :])
    images[name] = Volume(replacement(images[name].voxels).astype(np.float32), images[name].affine)
    return replace(Diffusion.from_named(images, None), phase_direction=subject.dwi.phase_direction)


def blank(subject: Subject, _: float, rng: Rng) -> Diffusion:
    """Fill one image with zero or with another constant."""
    return _one_replaced(subject, lambda voxels: np.full_like(voxels, voxels.mean() * rng.integers(2)), rng)


def pure_noise(subject: Subject, _: float, rng: Rng) -> Diffusion:
    """Fill one image with noise, faint or strong."""
    strength = 10 ** rng.uniform(-1, 0.3)
    return _one_replaced(subject, lambda voxels: rng.rayleigh(strength * voxels.mean(), voxels.shape), rng)


def wrong_content(subject: Subject, _: float, rng: Rng) -> Diffusion:
    """Make one image show something else: another part of the pelvis, upside down."""
    return _one_replaced(
        subject, lambda voxels: np.roll(voxels[::-1, ::-1], voxels.shape[2] // rng.integers(3, 6), 2), rng
    )


@dataclass(frozen=True)
class DwiFault:
    """`check` is the code that names the fault rightly.

    A scan is sound up to the severity `sound`, and ruined from `ruined`. Both were fixed by looking at
    pictures of ProstateX-0000, -0002 and -0003; between them readers would differ.
    """

    spoil: Callable[[Subject, float, Rng], Diffusion]
    check: str
    unit: str = ""
    severities: tuple[float, ...] = (1,)
    sound: float = 0
    ruined: float = 1


DWI_FAULTS = {
    fault.spoil.__name__: fault
    for fault in (
        DwiFault(noise, "dwi_noise", "%", (3, 5, 8, 11, 15, 25), 5, 15),
        DwiFault(blur, "dwi_blur", "mm", (2, 3, 5, 8, 12), 3, 8),
        DwiFault(coarse_pixels, "dwi_resolution", "mm", (2.5, 3, 3.5, 4.5, 6), 3, 4.5),
        DwiFault(thick_slices, "dwi_resolution", "mm", (4, 5, 6, 8), 5, 6),
        DwiFault(void, "dwi_void", "mm", (5, 10, 14, 20, 35), 5, 20),
        DwiFault(weighted_void, "dwi_void", "mm", (5, 10, 14, 20, 35), 5, 20),
        DwiFault(dropped_slice, "dwi_dropped_slice", "%", (15, 35, 50, 70, 95), 15, 70),
        DwiFault(dead_coil, "dwi_coil", "%", (30, 60, 80, 90, 97), 30, 90),
        DwiFault(misregistration, "dwi_misregistration", "mm", (1, 2, 3.5, 6, 12), 2, 6),
        DwiFault(stagger, "dwi_stagger", "mm", (1, 2, 3, 4, 8), 1, 4),
        DwiFault(ghosts, "dwi_ghosts", "%", (5, 10, 20, 40, 60), 5, 40),
        DwiFault(stripes, "dwi_stripes", "%", (5, 15, 30, 60, 150), 5, 60),
        DwiFault(fat, "dwi_fat", "%", (4, 15, 30, 50, 100), 4, 50),
        DwiFault(blank, "dwi_blank"),
        DwiFault(pure_noise, "dwi_noise"),
        DwiFault(wrong_content, "dwi_content"),
    )
}
