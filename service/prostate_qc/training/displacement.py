"""Training of the displacement network.

A simulated pair stays for a few steps and is advanced by the network's own answers, so the network meets the
half-corrected pairs that it meets in use.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from prostate_qc.imaging.contrast import Contrast
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.device import autocast
from prostate_qc.measure.sampling import blur, offsets_mm, sample
from prostate_qc.measure.warp.alignment import Alignment
from prostate_qc.measure.warp.images import DwiImage
from prostate_qc.measure.warp.network import STEP_MM, Reading, WarpNetwork, halved
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.fields import TRAINED, Family
from prostate_qc.simulation.lookalikes import Finding
from prostate_qc.simulation.scanner import with_patch
from prostate_qc.simulation.scene import Scene
from prostate_qc.simulation.simulator import Exam, Warp
from prostate_qc.training.loop import Schedule, fit
from prostate_qc.training.segmenter import acquired_part

# The shares are judgements, not fits. Gas is the commonest cause and the steepest field. Most real scans are
# nearly undistorted, and a network that meets too few such scans reads a warp into every odd contrast.
FAMILY_SHARES = (0.4, 0.11, 0.08, 0.15, 0.1, 0.16)  # of TRAINED
SIZES_MM, SIZE_SHARES = ((0, 1.5), (1.5, 4), (4, 7), (7, 11), (11, 18)), (0.24, 0.2, 0.27, 0.25, 0.04)
FINDING_CHANCES = {
    Finding.TUMOUR: 0.4,
    Finding.CYST: 0.12,
    Finding.CALCIFICATION: 0.12,
    Finding.TREATED: 0.08,
}
REAL_SHARE_EACH, MOST_REAL_SHARE = 0.07, 0.6  # of the lessons: for each real DWI, and for all together
POOL = 12  # lessons under way, so that a batch does not hold the same pair twice


@dataclass
class Lesson:
    """`truth_mm` is like `Alignment.field_mm`, or None where the DWI does not show this patient."""

    alignment: Alignment
    truth_mm: Tensor | None
    passes_left: int


def train_displacement(
    network: WarpNetwork, anatomies: Sequence[Anatomy], schedule: Schedule, checkpoint: Path
) -> None:
    """Train on the T2s among `anatomies`, with a synthesised DWI or, where they have one, their own."""
    device = next(network.parameters()).device
    taught = [anatomy for anatomy in anatomies if anatomy.is_t2 or anatomy.has_diffusion]
    pool: list[Lesson] = []

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        pool.extend(draw_lesson(taught, rng, device) for _ in range(max(POOL, schedule.batch) - len(pool)))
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
    """Simulate one pair, and place it as the first round of a measurement would."""
    first, second = _draw_anatomy(anatomies, rng), _draw_anatomy(anatomies, rng)
    family = TRAINED[rng.choice(len(TRAINED), p=FAMILY_SHARES)]
    size_mm = rng.uniform(*SIZES_MM[rng.choice(len(SIZES_MM), p=SIZE_SHARES)])
    warp = Warp(family, size_mm, rng.normal(0, 2))
    findings = [finding for finding, chance in FINDING_CHANCES.items() if rng.random() < chance]
    exam = Exam(first, rng, warp, grid=None, motion=rng.uniform(0, 1.4), findings=findings)
    source = exam
    if rng.random() < 0.08 and second.patient != first.patient:
        source = Exam(second, rng, Warp(Family.SMOOTH, size_mm / 2), grid=exam.grid, gland_ml=exam.gland_ml)
    dwi, contrast = _draw_image(source)
    is_noise = rng.random() < 0.007
    if is_noise:
        dwi = Volume(rng.rayleigh(size=dwi.voxels.shape).astype(np.float32), dwi.affine)
    if rng.random() < 0.1:
        factor = rng.uniform(0, 0.3) if rng.random() < 0.6 else rng.uniform(2, 3.5)
        centre_mm = exam.scene.direction() * exam.radii_mm * rng.uniform(0.3, 1)
        dwi = with_patch(dwi, exam.move_mm + centre_mm, rng.uniform(4, 9), factor)

    # Sometimes the named axis is the wrong one, so that the network reports a warp across it.
    swapped = rng.random() < 0.05
    direction = np.eye(3)[exam.phase_direction.axis ^ swapped] * rng.choice([-1, 1])
    field = exam.displacement
    start_mm = np.median(field.voxels[exam.gland.voxels > 0.5], 0)
    start_mm = start_mm + rng.normal(0, [1, 1, 0.8]) * (4.5 if rng.random() < 0.15 else 1.5)
    known = acquired_part(rng, dwi.grid.shape)
    signal = torch.stack([torch.from_numpy(dwi.voxels) * known, known]).to(device)
    image = DwiImage("", contrast, signal, dwi.grid)
    alignment = Alignment(_shortened(exam), _roughly(exam), image, direction, start_mm)

    truth_mm = None
    if source is exam and not is_noise:
        vectors = torch.from_numpy(field.voxels @ alignment.box.axes.astype(np.float32)).movedim(-1, 0)
        truth_mm = sample(vectors, field.grid, alignment.box, offsets_mm(alignment.box), extend=True).to(
            device
        )
    # Another patient's DWI must still be told apart once it has been bent to fit.
    return Lesson(alignment, truth_mm, int(rng.choice([2, 3, 3, 5])) if source is exam else 3)


def _draw_anatomy(anatomies: Sequence[Anatomy], rng: np.random.Generator) -> Anatomy:
    real = [each for each in anatomies if each.has_diffusion]
    if rng.random() < min(REAL_SHARE_EACH * len(real), MOST_REAL_SHARE):
        return real[rng.integers(len(real))]
    # A site's few exams are most of its T2s too, so they also get synthesised contrasts.
    plain = [each for each in anatomies if each.is_t2]
    chosen = plain[rng.integers(len(plain))]
    return replace(chosen, maps=chosen.maps[:4])


def _draw_image(exam: Exam) -> tuple[Volume, Contrast]:
    """Draw one of the images that a console may send."""
    rng = exam.rng
    # Where a low b-value stands in for the T2, matching it with itself would teach nothing.
    kind = rng.uniform(0 if exam.anatomy.is_t2 else 0.45, 1)
    if kind < 0.45:
        if rng.random() < 0.15:
            exam.protocol = replace(exam.protocol, noise=exam.scene.log_uniform(0.13, 0.55))
        return exam.dwi(rng.uniform(0, 120)), Contrast.LOW_B
    if kind < 0.65:
        return exam.adc(), Contrast.ADC
    if kind < 0.73:
        return exam.calculated(rng.uniform(1000, 2000)), Contrast.HIGH_B
    return exam.dwi(rng.uniform(500, 1000) if kind < 0.87 else rng.uniform(1000, 2000)), Contrast.HIGH_B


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
