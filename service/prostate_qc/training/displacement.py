"""Training of the displacement network.

A simulated pair stays for a few steps and is advanced by the network's own answers, so the network meets the
half-corrected pairs that it meets in use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.device import autocast
from prostate_qc.measure.sampling import blur, offsets_mm, sample
from prostate_qc.measure.warp.alignment import Alignment
from prostate_qc.measure.warp.network import STEP_MM, Reading, WarpNetwork, halved
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.fields import TRAINED, Family
from prostate_qc.simulation.scanner import with_patch
from prostate_qc.simulation.scene import Scene
from prostate_qc.simulation.simulator import Exam, Warp
from prostate_qc.training.loop import Schedule, fit
from prostate_qc.training.segmenter import acquired_part, draw_b

FAMILY_SHARES = (0.3, 0.13, 0.08, 0.19, 0.12, 0.18)  # of TRAINED
SIZES_MM, SIZE_SHARES = ((0, 2.5), (2.5, 7), (7, 11), (11, 18)), (0.22, 0.42, 0.31, 0.05)
POOL = 12


@dataclass
class Lesson:
    """`truth_mm` is like `Alignment.field_mm`, or None where the DWI does not show this patient."""

    alignment: Alignment
    truth_mm: Tensor | None
    passes_left: int


def train_displacement(
    network: WarpNetwork, anatomies: Sequence[Anatomy], schedule: Schedule, checkpoint: Path
) -> None:
    device = next(network.parameters()).device
    t2s = [anatomy for anatomy in anatomies if anatomy.is_t2]
    pool: list[Lesson] = []

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        pool.extend(draw_lesson(t2s, rng, device) for _ in range(max(POOL, schedule.batch) - len(pool)))
        parts = []
        for _ in range(schedule.batch):
            lesson = pool.pop(0)
            inputs = lesson.alignment.inputs()
            with autocast(device):
                reading = network(inputs[None])
            parts.append(_losses(lesson, reading, inputs[1] * inputs[3]))
            lesson.passes_left -= 1
            if lesson.passes_left:
                lesson.alignment.advance(reading.residual_mm[0].detach().clamp(-25, 25))
                pool.append(lesson)
        return {name: sum(part[name] for part in parts) / len(parts) for name in parts[0]}  # type: ignore[misc]

    fit(network, losses, schedule, checkpoint)


def draw_lesson(anatomies: Sequence[Anatomy], rng: np.random.Generator, device: torch.device) -> Lesson:
    first, second = (anatomies[index] for index in rng.choice(len(anatomies), 2, replace=len(anatomies) < 2))
    family = TRAINED[rng.choice(len(TRAINED), p=FAMILY_SHARES)]
    size_mm = rng.uniform(*SIZES_MM[rng.choice(len(SIZES_MM), p=SIZE_SHARES)])
    warp = Warp(family, size_mm, rng.normal(0, 2))
    exam = Exam(first, rng, warp, grid=None, motion=rng.uniform(0, 1.4))
    source = exam
    if rng.random() < 0.06 and second.patient != first.patient:
        source = Exam(second, rng, Warp(Family.SMOOTH, size_mm / 2), grid=exam.grid, gland_ml=exam.gland_ml)
    is_adc = rng.random() < 0.07
    dwi = source.adc() if is_adc else source.dwi(draw_b(rng))
    is_noise = rng.random() < 0.01
    if is_noise:
        dwi = Volume(rng.rayleigh(size=dwi.voxels.shape).astype(np.float32), dwi.affine)
    if rng.random() < 0.08:
        factor = rng.uniform(0, 0.3) if rng.random() < 0.5 else rng.uniform(2, 3.5)
        dwi = with_patch(dwi, rng.uniform(-0.7, 0.7, 3) * exam.radii_mm, rng.uniform(4, 9), factor)

    # Sometimes the named axis is the wrong one, so that the network reports a warp across it.
    swapped = rng.random() < 0.07
    direction = np.eye(3)[exam.phase_axis ^ swapped] * rng.choice([-1, 1])
    field = exam.displacement
    start_mm = np.median(field.voxels[exam.gland.voxels > 0.5], 0)
    start_mm = start_mm + rng.normal(0, [1, 1, 0.8]) * (4.5 if rng.random() < 0.15 else 1.5)
    known = acquired_part(rng, dwi.grid.shape)
    signal = torch.stack([torch.from_numpy(dwi.voxels) * known, known]).to(device)
    alignment = Alignment(
        _shortened(exam), _roughly(exam), signal, dwi.grid, direction, start_mm, conserving=not is_adc
    )

    truth_mm = None
    if source is exam and not is_noise:
        vectors = torch.from_numpy(field.voxels @ alignment.box.axes.astype(np.float32)).movedim(-1, 0)
        truth_mm = sample(vectors, field.grid, alignment.box, offsets_mm(alignment.box), extend=True).to(
            device
        )
    return Lesson(alignment, truth_mm, int(rng.choice([2, 2, 3, 4])))


def _shortened(exam: Exam) -> Volume:
    """The T2 with a stack that may end close to the gland."""
    t2 = exam.t2
    first, last = (int(len(t2.voxels) * max(exam.rng.uniform(-0.2, 0.2), 0)) for _ in range(2))
    affine = t2.affine.copy()
    affine[:3, 3] += first * affine[:3, 2]
    return Volume(t2.voxels[first : len(t2.voxels) - last], affine)


def _roughly(exam: Exam) -> Volume:
    """The gland's outline with a segmenter's errors, so that the network does not take it for the truth."""
    gland = torch.from_numpy(exam.gland.voxels)
    scene = Scene(exam.grid, gland, exam.rng)
    near = blur(gland, 3.0 / exam.grid.spacing_mm)
    error = exam.rng.uniform(0.05, 0.16) * scene.noise(exam.rng.uniform(15, 30)) + exam.rng.normal(0, 0.05)
    error = error * (1 + (scene.z / scene.radii_mm[2]).square().clamp(max=1))  # worst at base and apex
    level = near - (0.45 + error).clamp(0.07, 0.9)
    return Volume(
        (0.5 + exam.rng.uniform(2.5, 6) * level).clamp(0, 1).mul(near > 0.02).numpy(), exam.grid.affine
    )


def _losses(lesson: Lesson, reading: Reading, known: Tensor) -> dict[str, Tensor]:
    alignment, zero = lesson.alignment, reading.mismatch.new_zeros(())
    mismatch = F.softplus(reading.mismatch[0] * (-1 if lesson.truth_mm is None else 1))
    parts = {
        "along": zero,
        "across": zero,
        "offsets": zero,
        "error": zero,
        "mismatch": 0.25 * mismatch,
    }
    if lesson.truth_mm is not None:
        wanted = lesson.truth_mm - alignment.field_mm
        off = reading.residual_mm[0] - wanted
        miss, rigid_miss = ((each.square() + 0.02).sqrt() for each in (off, alignment.rigid_part(off[1:])))
        near = (2.5 * blur(alignment.gland, (1.5, 1.5, 0.5))).clamp(max=1) + alignment.gland + 0.02
        near = near * (0.2 + 0.8 * known)
        # The verdict hangs on the most displaced tissue, which is rare and so would be guessed too low.
        stressed = near * (
            1 + (lesson.truth_mm[0] - alignment.mean(lesson.truth_mm[0])).abs().clamp(max=12) / 4
        )
        error_mm = reading.error_mm[0]
        parts["along"] = (miss[0] * stressed).sum() / stressed.sum()
        parts["across"] = 0.2 * (miss[1:] * near).sum() / near.sum() + 0.3 * alignment.mean(rigid_miss).sum()
        parts["offsets"] = _offset_loss(reading.offsets, halved(wanted) / STEP_MM, halved(near))
        parts["error"] = 0.1 * ((miss[0].detach() / error_mm + error_mm.log()) * near).sum() / near.sum()
    return parts


def _offset_loss(offsets: list[Tensor], wanted_steps: Tensor, weight: Tensor) -> Tensor:
    """Teaches the features to match by themselves: the truth is shared between its two nearest offsets."""
    total = weight.new_zeros(())
    for logits, wanted, share in zip(offsets, wanted_steps, (0.6, 0.2, 0.2), strict=True):
        reach = logits.shape[1] // 2
        steps = torch.arange(-reach, reach + 1, device=logits.device).view(-1, 1, 1, 1)
        target = (1 - (wanted.clamp(-reach, reach) - steps).abs()).clamp(min=0)
        total = total - share * (target * logits[0].log_softmax(0) * weight).sum() / weight.sum()
    return total
