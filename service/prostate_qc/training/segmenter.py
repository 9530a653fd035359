"""Training of the gland segmenter on T2, on real and synthesised diffusion, and on pelvises with no gland."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.measure.device import autocast
from prostate_qc.measure.sampling import NETWORK_SPACING_MM, normalised, on_grid
from prostate_qc.measure.unet import GlandNetwork
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.fields import TRAINED, Family
from prostate_qc.simulation.scene import Scene
from prostate_qc.simulation.simulator import Exam, Warp
from prostate_qc.training.loop import Schedule, fit

SHAPE = (24, 64, 64)  # 72 × 96 × 96 mm, which holds a gland of 200 ml
REAL_DWI_SHARE = 0.15  # of the examples: a judgement, as there are few such patients


def train_segmenter(
    network: GlandNetwork, anatomies: Sequence[Anatomy], schedule: Schedule, checkpoint: Path
) -> None:
    """Train on T2s, on diffusion images synthesised from them, and on real ones."""
    device = next(network.parameters()).device
    t2s, dwis = [a for a in anatomies if a.is_t2], [a for a in anatomies if not a.is_t2]

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        pools = [dwis if dwis and rng.random() < REAL_DWI_SHARE else t2s for _ in range(schedule.batch)]
        batch = torch.stack([example(pool[rng.integers(len(pool))], rng) for pool in pools]).to(device)
        with autocast(device):
            logits = network(batch[:, :2])
        known, truth = batch[:, 1], batch[:, 1] * batch[:, 2]
        found = logits.sigmoid() * known
        overlap, sizes = (found * truth).sum((1, 2, 3)), (found.square() + truth.square()).sum((1, 2, 3))
        return {
            "dice": 1 - ((2 * overlap + 300) / (sizes + 300)).mean(),
            "entropy": 3 * F.binary_cross_entropy_with_logits(logits, truth, known),
        }

    fit(network, losses, schedule, checkpoint)


def example(anatomy: Anatomy, rng: np.random.Generator) -> Tensor:
    """Simulate one example, (3, z, y, x): the network's two inputs, and the gland."""
    off_centre = rng.normal(0, [6, 8, 6]) if rng.random() < 0.8 else rng.uniform(-1, 1, 3) * [65, 85, 22]
    grid = Grid.around(off_centre, np.eye(3), NETWORK_SPACING_MM, SHAPE)
    warp = Warp(Family.UNIFORM, 0)
    if np.abs(off_centre).max() < 22 and rng.random() < 0.7:
        warp = Warp(TRAINED[rng.integers(len(TRAINED))], rng.uniform(2, 12))
    exam = Exam(anatomy, rng, warp, grid=grid, motion=0)
    kind = rng.random()
    if anatomy.is_t2 and kind < 0.07:
        image, gland = without_gland(exam), torch.zeros(SHAPE)
    elif anatomy.is_t2 and kind < 0.56:
        image, gland = exam.t2, torch.from_numpy(exam.gland.voxels)
    else:
        image = exam.adc() if anatomy.is_t2 and kind > 0.92 else exam.dwi(draw_b(rng))
        gland = torch.from_numpy(exam.dwi_gland.voxels)
    voxels, known = on_grid(image, grid)
    known = known * acquired_part(rng, SHAPE)
    return torch.stack([normalised(voxels, known), known, gland])


def draw_b(rng: np.random.Generator) -> float:
    """Draw a b-value, mostly one of the low ones that lead the measurement."""
    return rng.uniform(0, 120) if rng.random() < 0.7 else rng.uniform(400, 2000)


def acquired_part(rng: np.random.Generator, shape: tuple[int, int, int]) -> Tensor:
    """Draw a map that is 1 within a stack and a field of view that may end short of the grid."""
    known = torch.ones(shape)
    for axis, (chance, most) in enumerate(((0.5, 0.22), (0.06, 0.2), (0.04, 0.2))):
        before, after = (int(rng.uniform(0, most) * shape[axis] * (rng.random() < chance)) for _ in range(2))
        known.narrow(axis, 0, before).zero_()
        known.narrow(axis, shape[axis] - after, after).zero_()
    return known


def without_gland(exam: Exam) -> Volume:
    """Draw no pelvis at all, or one whose bladder has sunk into the place of a removed gland."""
    rng, points = exam.rng, exam.points_mm.clone()
    side, back, top = (float(radius) for radius in exam.radii_mm)
    scene = Scene(exam.grid, torch.ones(exam.grid.shape), rng)
    if scene.chance(0.2):
        pattern = torch.stack([rng.random() * scene.noise(length) for length in (4, 10, 25, 60)]).sum(0)
        return Volume(
            (torch.exp(0.5 * pattern) + rng.random() * scene.white_noise(*exam.grid.shape).abs()).numpy(),
            exam.grid.affine,
        )
    outward = torch.hypot(points[..., 0] / side, points[..., 1] / back)
    sunk = (1 - (outward - 1.1) / rng.uniform(0.4, 1.2)).clamp(0, 1)
    if scene.chance(0.7):
        points[..., 2] += (points[..., 2] > -top) * sunk * (2 * top + rng.uniform(0, 5))
    maps = exam.look(points)
    filling = rng.uniform(0.25, 1.8) * torch.exp(rng.uniform(0, 0.25) * scene.noise(rng.uniform(6, 25)))
    maps[0] = torch.lerp(maps[0], filling, (2 * maps[2]).clamp(max=1))
    return exam.t2_of(maps)
