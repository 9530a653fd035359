"""Families of displacement along the phase axis. Displacement is proportional to the field offset."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from prostate_qc.imaging.displace import displace
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.sampling import blur
from prostate_qc.measure.warp.added_warp import LARGEST_MM
from prostate_qc.results import Cause
from prostate_qc.simulation.scene import Scene


class Family(StrEnum):
    GAS = "gas"
    IMPLANT = "implant"
    SHIM = "shim"
    SMOOTH = "smooth"
    BUMPS = "bumps"
    MIXTURE = "mixture"
    UNIFORM = "uniform"
    RIPPLE = "ripple"
    LEDGE = "ledge"


LEFT_OUT = (Family.RIPPLE, Family.LEDGE)  # for evaluation alone: never trained or tuned on
TRAINED = (Family.GAS, Family.IMPLANT, Family.SHIM, Family.SMOOTH, Family.BUMPS, Family.MIXTURE)


@dataclass(frozen=True)
class Field:
    """(z, y, x) each: the shift of a voxel's tissue, the share of its signal left, and its share of gas."""

    shift_mm: Tensor
    signal: Tensor | float = 1.0
    gas: Tensor | float = 0.0


def draw_field(scene: Scene, family: Family, size_mm: float, bulk_mm: float = 0.0) -> Field:
    """Draw a field of either polarity, with a median of `bulk_mm` and a local p95 of `size_mm`."""
    if family is Family.UNIFORM:
        return Field(torch.full(scene.grid.shape, bulk_mm))
    field = _FAMILIES[family](scene)
    shift = _scaled(scene, field.shift_mm, size_mm * scene.rng.choice([-1, 1]))
    shift = _scaled(scene, torch.tanh(shift / LARGEST_MM), size_mm)
    return Field(shift.clamp(-LARGEST_MM, LARGEST_MM) + bulk_mm, field.signal, field.gas)


def true_cause(family: Family) -> Cause | None:
    """Say what a warp of this family should be called; a mixture has no one right answer."""
    named = {Family.GAS: Cause.RECTAL_GAS, Family.IMPLANT: Cause.IMPLANT, Family.MIXTURE: None}
    return named.get(family, Cause.UNCLEAR)


def distort(volume: Volume, field: Field, axis: int) -> Volume:
    """Show an upright volume on the field's grid as a scanner would, with phase along x (0) or y (1)."""
    signal = torch.from_numpy(volume.voxels) * field.signal * (1 - field.gas)
    shift_voxels = field.shift_mm / float(volume.grid.spacing_mm[axis])
    return Volume(displace(signal.numpy(), shift_voxels.numpy(), axis), volume.affine)


def susceptibility_field(susceptibility: Tensor, spacing_mm: Array, b0: Array) -> Tensor:
    """Compute the relative field offset that a susceptibility map causes: convolve it with a dipole."""
    padded = [count + min(count, 16) for count in susceptibility.shape]
    kz = torch.fft.fftfreq(padded[0], float(spacing_mm[2]))[:, None, None]
    ky = torch.fft.fftfreq(padded[1], float(spacing_mm[1]))[:, None]
    kx = torch.fft.rfftfreq(padded[2], float(spacing_mm[0]))
    along = kx * float(b0[0]) + ky * float(b0[1]) + kz * float(b0[2])
    kernel = 1 / 3 - along**2 / (kx**2 + ky**2 + kz**2).clamp(min=1e-12)
    kernel[0, 0, 0] = 0
    field = torch.fft.irfftn(torch.fft.rfftn(susceptibility, padded) * kernel, padded)
    depth, height, width = susceptibility.shape
    return field[:depth, :height, :width]


def _scaled(scene: Scene, shift: Tensor, size_mm: float) -> Tensor:
    shift = shift.expand(scene.grid.shape)
    values = shift[scene.inside].numpy()
    median = float(np.median(values))
    return (shift - median) * float(size_mm / max(np.percentile(np.abs(values - median), 95), 1e-20))


def _b0(scene: Scene) -> Array:
    """The main field runs from foot to head, and slices are tilted against it."""
    tilt = scene.rng.normal(0, 0.25)
    return np.array([0, np.sin(tilt), np.cos(tilt)])


def _dipole(scene: Scene, centre_mm: Array, moment: Array, core_mm: float) -> Tensor:
    squared = scene.radius(centre_mm, (1, 1, 1)) ** 2 + core_mm**2
    along = scene.along(moment) - float(moment @ centre_mm)
    return (3 * along**2 / squared - 1) / (squared * squared.sqrt())


def _gas(scene: Scene) -> Field:
    """Up to three irregular pockets in the rectum, kept off the gland by the rectal wall."""
    rng, (_, back, top) = scene.rng, scene.radii_mm
    nearest, centres = torch.tensor(torch.inf), []
    for _ in range(rng.integers(1, 4)):
        radii = rng.uniform(6, 17) * rng.uniform([0.8, 0.7, 0.7], [1.4, 1.1, 2.0])
        centres.append(
            np.array([rng.normal(0, 6), back + radii[1] + rng.uniform(-7, 3), rng.uniform(-top, top)])
        )
        nearest = torch.minimum(nearest, scene.radius(centres[-1], radii))
    wall = (6 * blur(scene.gland, rng.uniform(1.5, 3) / scene.grid.spacing_mm)).clamp(max=1)
    pocket = (0.5 + 5 * (1 - nearest + 0.15 * scene.noise(14))).clamp(0, 1) * (1 - wall)
    if pocket.sum() * scene.grid.voxel_ml < 1 or scene.chance(0.25):
        moment = _b0(scene) if scene.chance(0.5) else scene.direction()
        return Field(_dipole(scene, centres[0], moment, rng.uniform(4, 12)), gas=pocket * scene.chance(0.5))
    coarse = F.avg_pool2d(pocket, 2, ceil_mode=True)
    offset = susceptibility_field(coarse, scene.grid.spacing_mm * [2, 2, 1], _b0(scene))
    offset = F.interpolate(blur(offset, (0.6, 0.6, 0.6))[None], pocket.shape[1:], mode="bilinear")[0]
    return Field(offset, gas=pocket * scene.chance(0.75))


def _implant(scene: Scene) -> Field:
    """Metal in one hip or both: a dipole, and dephasing that fades with distance."""
    rng = scene.rng
    offset, signal = torch.zeros(scene.grid.shape), torch.ones(scene.grid.shape)
    for side in (-1, 1) if scene.chance(0.3) else (rng.choice([-1, 1]),):
        centre = np.array(
            [side * (scene.radii_mm[0] + rng.uniform(30, 75)), rng.normal(-5, 12), rng.normal(8, 15)]
        )
        offset += rng.uniform(0.6, 1) * _dipole(scene, centre, _b0(scene), 15)
        reach_mm = (np.linalg.norm(centre) - scene.radii_mm[0]) * rng.uniform(0.5, 1.0)
        signal *= torch.sigmoid(6 * (scene.radius(centre, (reach_mm,) * 3) - 1))
    return Field(offset, signal)


def _shim(scene: Scene) -> Field:
    """First- and second-order gradients that shimming left behind."""
    linear = scene.along(scene.direction()) / 25
    curved = sum(scene.along(scene.direction()) * scene.along(scene.direction()) / 25**2 for _ in range(2))
    return Field(linear * scene.rng.uniform(0.1, 1) + curved * scene.rng.uniform(0, 1) * scene.chance(0.7))


def _smooth(scene: Scene) -> Field:
    return Field(scene.noise(scene.log_uniform(20, 70)) + scene.rng.uniform(0, 0.2) * scene.noise(16))


def _bumps(scene: Scene) -> Field:
    """Local offsets anywhere near the gland's surface, as from clips, seeds or bowel."""
    offset = torch.zeros(scene.grid.shape)
    for _ in range(scene.rng.integers(1, 4)):
        centre = scene.direction() * scene.radii_mm * scene.rng.uniform(0.5, 1.3)
        widths = scene.rng.uniform(7, 18) * scene.rng.uniform(0.75, 1.4, 3)
        offset += scene.rng.normal() * torch.exp(-0.5 * scene.radius(centre, widths).clamp(max=8) ** 2)
    return Field(offset)


def _mixture(scene: Scene) -> Field:
    first, second = (_FAMILIES[TRAINED[index]](scene) for index in scene.rng.choice(5, 2, replace=False))
    share = scene.rng.uniform(0.3, 1) * scene.rng.choice([-1, 1])
    shift = _scaled(scene, first.shift_mm, 1) + _scaled(scene, second.shift_mm, share)
    return Field(shift, first.signal * second.signal, first.gas + second.gas)


def _ripple(scene: Scene) -> Field:
    """A plane wave, 45 to 90 mm long."""
    phase = scene.along(scene.direction()) / scene.rng.uniform(45, 90) + scene.rng.random()
    return Field(torch.sin(2 * np.pi * phase))


def _ledge(scene: Scene) -> Field:
    """A soft step across a plane that cuts the gland."""
    distance_mm = scene.along(scene.direction()) - scene.rng.uniform(0, 0.5) * scene.radii_mm.min()
    return Field(torch.tanh(distance_mm / scene.rng.uniform(6, 14)))


_FAMILIES: dict[Family, Callable[[Scene], Field]] = {
    Family.GAS: _gas,
    Family.IMPLANT: _implant,
    Family.SHIM: _shim,
    Family.SMOOTH: _smooth,
    Family.BUMPS: _bumps,
    Family.MIXTURE: _mixture,
    Family.RIPPLE: _ripple,
    Family.LEDGE: _ledge,
}
