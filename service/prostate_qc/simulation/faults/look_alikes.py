"""Anatomy, treatments and techniques that resemble a fault, but leave an exam readable."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.simulation.faults.subject import Rng, Subject, regridded, with_maps
from prostate_qc.simulation.faults.t2 import T2_FAULTS

Shape = Callable[[Grid], Array]
SEEDS = 70  # a usual number for brachytherapy
KURTOSIS = 0.6  # of healthy gland: its signal falls more slowly at high b than its ADC would have it


@dataclass(frozen=True)
class Tissue:
    """Signal on the T2 and at the lowest b-value, where the gland's is 1, and the ADC in mm²/s."""

    t2: float
    low_b: float
    adc: float


TUMOUR = Tissue(0.55, 0.9, 0.7e-3)
FLUID = Tissue(2.3, 2.0, 2.9e-3)
GEL = Tissue(2.4, 2.2, 2.3e-3)
NO_SIGNAL = Tissue(0.08, 0.05, 1e-3)


def _painted(
    subject: Subject, tissue: Tissue, shape: Shape, rng: Rng, dwi_shape: Shape | None = None
) -> Subject:
    t2 = subject.t2
    level = float(np.median(t2.voxels[subject.gland.resampled(t2.grid).voxels > 0.5]))
    grain = 1 + 0.05 * rng.standard_normal(t2.voxels.shape, np.float32)
    on_t2 = t2.voxels + shape(t2.grid) * (tissue.t2 * level * grain - t2.voxels)
    share, low_b = (dwi_shape or shape)(subject.low.grid), min(subject.dwi.acquired)
    signal = tissue.low_b * subject.level * share
    dwi = subject.changed(
        lambda voxels, b: subject.dimmed(voxels, 1 - share, rng) + signal * np.exp(-(b - low_b) * tissue.adc)
    )
    return replace(subject, t2=Volume(on_t2.astype(np.float32), t2.affine), dwi=dwi)


def _lump(tissue: Tissue, diameters_mm: tuple[float, float], subject: Subject, rng: Rng) -> Subject:
    radii_mm = rng.uniform(*diameters_mm) / 2 * rng.uniform(0.85, 1.15, 3)
    shape = partial(subject.ball, centre_mm=subject.somewhere(rng, 0.55), radii_mm=radii_mm)
    return _painted(subject, tissue, shape, rng)


def resection_cavity(subject: Subject, rng: Rng) -> Subject:
    """Open a funnel of urine from the bladder neck into the gland."""
    width_mm, tall_mm = rng.uniform(6, 11), subject.radii_mm[2]
    centre_mm, radii_mm = np.array([0, -3, 0.6 * tall_mm]), np.array([width_mm, width_mm, tall_mm])
    return _painted(subject, FLUID, partial(subject.ball, centre_mm=centre_mm, radii_mm=radii_mm), rng)


def spacer(subject: Subject, rng: Rng) -> Subject:
    """Lay a cushion of hydrogel between the gland and the rectum."""
    deep_mm = rng.uniform(4, 7)
    centre_mm, radii_mm = np.array([0, subject.radii_mm[1] + deep_mm, 0]), np.array([18, deep_mm, 20])
    return _painted(subject, GEL, partial(subject.ball, centre_mm=centre_mm, radii_mm=radii_mm), rng)


def _implants(count: int, dwi_radius_mm: float, reach: float, subject: Subject, rng: Rng) -> Subject:
    """Scatter bits of metal. Echo-planar imaging shows a larger hole round each than the T2 does."""
    centres_mm = [subject.somewhere(rng, reach) for _ in range(count)]
    box = subject.gland.grid

    def holes(radius_mm: float, grid: Grid) -> Array:
        radii_mm = np.array([radius_mm, radius_mm, 3])
        share = np.max([subject.ball(box, at, radii_mm) for at in centres_mm], axis=0)
        return Volume(share.astype(np.float32), box.affine).resampled(grid).voxels

    return _painted(subject, NO_SIGNAL, partial(holes, 1.2), rng, partial(holes, dwi_radius_mm))


def treated(subject: Subject, rng: Rng) -> Subject:
    """Darken the gland and flatten its zones, as radiotherapy and hormones do."""
    gain, flattening = rng.uniform(0.55, 0.75), rng.uniform(0.4, 0.7)

    def faded(volume: Volume, gain: float) -> Array:
        share = subject.gland.resampled(volume.grid).voxels
        flat = volume.voxels + flattening * (np.median(volume.voxels[share > 0.5]) - volume.voxels)
        return volume.voxels + share * (gain * flat - volume.voxels)

    dwi = subject.changed(lambda _, b: faded(subject.dwi.acquired[b], gain * np.exp(min(b, 1000) * 0.15e-3)))
    return replace(subject, t2=Volume(faded(subject.t2, gain).astype(np.float32), subject.t2.affine), dwi=dwi)


def _resized(gland_ml: float, subject: Subject, _: Rng) -> Subject:
    """Scale the patient about his gland, and scan him with the same voxels."""
    own_ml = float((subject.gland.voxels > 0.5).sum()) * subject.gland.grid.voxel_ml
    zoom = np.eye(4)
    zoom[:3, :3] *= (gland_ml / own_ml) ** (1 / 3)
    zoom[:3, 3] = subject.centre_mm - zoom[:3, :3] @ subject.centre_mm

    def scaled(volume: Volume) -> Volume:
        return regridded(Volume(volume.voxels, zoom @ volume.affine), volume.grid.spacing_mm)

    return Subject(scaled(subject.t2), scaled(subject.gland), subject.dwi.each(scaled))


def denoising(subject: Subject, rng: Rng) -> Subject:
    """Smooth within tissues but not across their edges, as a learned reconstruction does."""

    def smoothed(voxels: Array) -> Array:
        share = rng.uniform(0.6, 1)
        return voxels + share * (ndimage.median_filter(voxels, (1, 3, 3)) - voxels)

    t2 = Volume(smoothed(subject.t2.voxels), subject.t2.affine)
    return replace(subject, t2=t2, dwi=subject.changed(lambda voxels, _: smoothed(voxels)))


def interpolation(subject: Subject, rng: Rng) -> Subject:
    """Store the images on a finer grid than they were acquired on."""
    factor = rng.choice([1.5, 2])

    def finer(volume: Volume) -> Volume:
        return regridded(volume, volume.grid.spacing_mm / [factor, factor, 1])

    return replace(subject, t2=finer(subject.t2), dwi=subject.dwi.each(finer))


def endorectal_coil(subject: Subject, rng: Rng) -> Subject:
    """Put a balloon in the rectum, with a signal that falls steeply away from it."""
    radius_mm, reach_mm = rng.uniform(15, 20), rng.uniform(25, 35)
    centre_mm = np.array([0, subject.radii_mm[1] + radius_mm + 2, 0])
    shape = partial(subject.ball, centre_mm=centre_mm, radii_mm=np.array([radius_mm, radius_mm, 60]))
    subject = _painted(subject, NO_SIGNAL, shape, rng)

    def gain(grid: Grid) -> Array:
        x, y, _ = subject.offsets_mm(grid)
        return 0.4 + 8 / (1 + (x**2 + (y - centre_mm[1] + radius_mm / 2) ** 2) / reach_mm**2) ** 1.5

    t2 = Volume((subject.t2.voxels * gain(subject.t2.grid)).astype(np.float32), subject.t2.affine)
    return replace(subject, t2=t2, dwi=subject.changed(lambda voxels, _: voxels * gain(subject.low.grid)))


def masked_adc(subject: Subject, rng: Rng) -> Subject:
    """Set the maps to zero wherever the signal is low, and send them with or without the acquired images."""
    dwi = with_maps(replace(subject.dwi, adc=subject.low), rng.uniform(0.2, 0.35) * subject.level)
    return replace(subject, dwi=dwi if rng.random() < 0.5 else replace(dwi, acquired={}))


def t2_in_3d(subject: Subject, _: Rng) -> Subject:
    """Store the T2 in nearly cubic voxels, as a 3D sequence does."""
    return replace(subject, t2=regridded(subject.t2, np.array([0.7, 0.7, 1.0])))


def low_field(subject: Subject, rng: Rng) -> Subject:
    """Add the noise of a sound scan at 1.5 T: two to three times that at 3 T."""
    share = rng.uniform(0.025, 0.045)
    t2 = T2_FAULTS["noise"].spoil(subject.t2, subject.gland, rng.uniform(10, 15), rng)
    return replace(subject, t2=t2, dwi=subject.changed(lambda voxels, _: subject.noisy(voxels, share, rng)))


def b_2000(subject: Subject, rng: Rng) -> Subject:
    """Add an acquired b = 2000, on which the healthy gland lies near the noise floor."""
    acquired = subject.dwi.acquired
    low_b, top_b = min(acquired), max(acquired)
    low, top = (ndimage.gaussian_filter(acquired[b].voxels, (0, 0.6, 0.6)) + 1e-6 for b in (low_b, top_b))
    adc = np.clip(np.log(low / top) / (top_b - low_b), 0.7e-3, 3e-3)
    signal = top * np.exp(-(2000 - top_b) * adc * (1 - KURTOSIS / 3))
    high = Volume(
        subject.noisy(signal, rng.uniform(0.015, 0.035), rng).astype(np.float32), subject.low.affine
    )
    return replace(subject, dwi=replace(subject.dwi, acquired=acquired | {2000.0: high}))


LOOK_ALIKES: dict[str, Callable[[Subject, Rng], Subject]] = {
    "tumour": partial(_lump, TUMOUR, (10, 28)),
    "cyst": partial(_lump, FLUID, (8, 20)),
    "calcification": partial(_lump, NO_SIGNAL, (4, 12)),
    "resection_cavity": resection_cavity,
    "spacer": spacer,
    "seeds": partial(_implants, SEEDS, 1.8, 0.7),
    "urethral_clips": partial(_implants, 4, 3.5, 0.5),
    "treated": treated,
    "gland_15_ml": partial(_resized, 15),
    "gland_200_ml": partial(_resized, 200),
    "denoising": denoising,
    "interpolation": interpolation,
    "endorectal_coil": endorectal_coil,
    "masked_adc": masked_adc,
    "t2_in_3d": t2_in_3d,
    "low_field": low_field,
    "b_2000": b_2000,
}
