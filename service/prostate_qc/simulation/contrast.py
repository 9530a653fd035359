"""Diffusion contrast synthesised from a T2.

A low-b image is T2-weighted with the fat suppressed. A T2 cannot tell fat from fluid, so what stays bright
is drawn at random around where it usually lies. The ranges are wide on purpose: a network that copes with
all of them has no single look to learn.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from prostate_qc.measure.sampling import blur
from prostate_qc.simulation.scene import Scene

T2_STEP = 0.3  # between the knots of an intensity curve; the gland is about 1


@dataclass(frozen=True)
class Tissue:
    """(z, y, x) each: signal at b = 0, of water and of what is left of fat, and water's ADC in 10⁻³ mm²/s."""

    water: Tensor
    fat: Tensor
    adc: Tensor

    def at(self, b: float) -> Tensor:
        """Give the signal at a b-value in s/mm². Fat hardly decays."""
        return self.water * torch.exp(-self.adc * (b / 1000)) + self.fat


def diffusion_tissue(scene: Scene, t2: Tensor, bladder: Tensor) -> Tissue:
    """Draw the tissue that a DWI would show, from a T2 that is about 1 in the gland."""
    rng, uniform = scene.rng, scene.rng.uniform
    side, back, top = scene.radii_mm
    fine, medium, broad = scene.noise(uniform(4, 8)), scene.noise(uniform(10, 18)), scene.noise(40)
    near = blur(scene.gland, 2.5 / scene.grid.spacing_mm)
    base = (scene.z / top).clamp(0, 1)  # where the gland blends into the bladder neck and the vesicles
    spill = (uniform(0, 0.2) + uniform(0, 0.25) * base) * (medium + 0.4)
    gland = (0.5 + uniform(3, 7) * (near + 0.5 * scene.gland - 0.75 + spill)).clamp(0, 1)

    # Seminal vesicles, the bulb of the penis, and the veins round the gland hold water too.
    vesicles = scene.blob((0, 0.7 * back, top + 6), np.array([28, 13, 14]) * uniform(0.7, 1.3, 3), 3)
    bulb = scene.blob((0, -4, -top - 16), np.array([10, 16, 17]) * uniform(0.7, 1.3, 3), 3)
    shell = (1 - (scene.radius((0, 0, 0), scene.radii_mm) - 1.1).abs() * uniform(2, 5)).clamp(min=0)
    patches = scene.noise(uniform(6, 14)) + 1.6 * shell * uniform(0.2, 1.3) - uniform(1.5, 3)
    watery = gland + bladder + vesicles * uniform(0.3, 1) + bulb * uniform(0.2, 1) + (2 * patches).clamp(0, 1)
    # Tissue darker than fat is not suppressed, so the gland may have no edge against it.
    lean = (4 * (uniform(0.6, 1.25) - t2)).clamp(0, 1) * scene.blob(
        (0, 0, 6), scene.radii_mm + uniform(8, 25), 3
    )
    watery = (watery + lean * (scene.noise(25) + uniform(-0.8, 1.2) + base).clamp(0, 1)).clamp(max=1)

    soft = t2.clamp(min=1e-3) ** uniform(0.45, 1.25) * (1 + bladder * uniform(-0.55, 1.0))
    muscle, fat = uniform(0.12, 0.45), scene.log_uniform(0.05, 0.35)
    curve = [
        uniform(0, 0.6) * muscle,
        muscle,
        muscle * uniform(0.8, 1.6),
        uniform(fat, 0.5),
        fat * 1.2,
        fat,
        fat,
    ]
    rest = _curve(t2, curve)
    rectum = scene.blob((rng.normal(0, 3), back + 14, 0), (uniform(12, 22), uniform(12, 18), 90), 3)
    rest = (
        rest * (1 + rectum * uniform(0, 2.2) * (1.3 - t2).clamp(0, 1)) * torch.exp(uniform(0, 0.3) * medium)
    )
    water = torch.lerp(rest, soft, watery) * torch.exp(
        uniform(0, 0.13) * fine + uniform(0, 0.12) * medium * gland
    )

    left = scene.log_uniform(0.004, 0.1) * torch.exp(0.5 * broad)
    if scene.chance(0.15):  # fat suppression failed in places
        left = left + (broad + uniform(-1, 1.5)).clamp(0, 1) * uniform(0.1, 0.5)
    unsuppressed = (t2 - 0.5).clamp(0, 1.3) * (1 - watery) * left

    # Fluid diffuses fastest; in the gland, what is bright on T2 diffuses faster, and tumours slowest.
    free = uniform(1.1, 1.5) + uniform(0.2, 0.8) * (t2.clamp(max=2) - 1) + uniform(0.03, 0.15) * fine.flip(1)
    if scene.chance(0.4):
        lesion = scene.blob(scene.direction() * (side, back, top) * 0.7, uniform(4, 10, 3), 2)
        free = torch.lerp(free, torch.tensor(uniform(0.6, 0.9)), lesion)
    adc = torch.lerp(_curve(t2, [1.2, 1.4, 1.3, 1.1, *[uniform(0.7, 1.5)] * 3]) + 0.12 * medium, free, watery)
    return Tissue(water, unsuppressed, torch.lerp(adc, torch.tensor(3.0), bladder).clamp(0.2, 3.2))


def _curve(t2: Tensor, knots: list[float]) -> Tensor:
    place = (t2 / T2_STEP).clamp(0, len(knots) - 1.001)
    values, index = torch.tensor(knots, dtype=torch.float32), place.long()
    return torch.lerp(values.take(index), values.take(index + 1), place - index)
