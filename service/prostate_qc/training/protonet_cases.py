"""Simulated cases for the prototypical network, cut to its crop and kept on disk.

Acceptable and severe cases differ only in the size of the warp. Both pass through the same displacement and
the same resampling, and have the same gas, signal loss and motion, so none of those gives the class away.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from safetensors.torch import load_file, save_file
from torch import Tensor

from prostate_qc.imaging.diffusion import LOW_B, Diffusion
from prostate_qc.imaging.pair import highest
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.measure.protonet.embedder import crop_around, cropped, soft_outline
from prostate_qc.measure.protonet.network import Architecture
from prostate_qc.measure.sampling import offsets_mm, sample
from prostate_qc.results import Limits
from prostate_qc.simulation.faults.dwi import DWI_FAULTS, DwiFault
from prostate_qc.simulation.faults.subject import Subject
from prostate_qc.simulation.faults.t2 import T2_FAULTS
from prostate_qc.simulation.fields import TRAINED
from prostate_qc.simulation.scene import Scene
from prostate_qc.simulation.simulator import Exam, Warp
from prostate_qc.training.cases import Case

# Those that show in the network's crop of the T2 and the high-b image.
_OF_DWI = (
    "noise blur void weighted_void dropped_slice dead_coil misregistration stagger ghosts fat pure_noise"
)
_OF_T2 = "motion blur noise ghosts wrap stagger"
FAULTS = [DWI_FAULTS[name] for name in _OF_DWI.split()] + [T2_FAULTS[name] for name in _OF_T2.split()]
LIMITS = Limits()
LARGEST_WARP_MM = 10.0
WARPS_PER_POSE = 4
FIELD_STRIDE = (1, 2, 2)
GLAND_ADC = 1.3e-3
# From two b-values, the network gets the calculated high-b image.
B_SHARES = {(50,): 0.08, (800,): 0.12, (1400,): 0.3, (50, 800): 0.32, (2000,): 0.18}
TRAINING_GRID = Grid.around(np.zeros(3), np.eye(3), np.array([1.5, 1.5, 3.0]), (20, 72, 72))


@dataclass(frozen=True)
class Samples:
    """Cases along the first axis. `fault` is 0 for none, else one more than its place in `FAULTS`.

    `fields` is empty, or holds for every `FIELD_STRIDE`-th voxel the displacement along x and y and the local
    warp, in mm, and a weight that is 1 in and near the gland.
    """

    images: Tensor
    b: Tensor
    size_mm: Tensor
    fault: Tensor
    patient: Tensor
    fields: Tensor

    @classmethod
    def one(
        cls,
        images: Tensor,
        b: float,
        size_mm: float,
        patient: int,
        fault: int = 0,
        fields: Tensor | None = None,
    ) -> Self:
        scaled = images / images.amax((1, 2, 3), keepdim=True).clamp(min=1e-20)
        facts = (torch.tensor([value]) for value in (float(b), float(size_mm), fault, patient))
        b_value, size, kind, owner = facts
        maps = torch.empty(0) if fields is None else fields
        return cls(scaled.half()[None], b_value, size, kind, owner, maps.half()[None])

    @classmethod
    def cached(cls, path: Path, count: int, series: Iterable[Self]) -> Self:
        """The first `count` of `series`, which is left untouched if `path` holds them already."""
        if not path.exists():
            made = track(islice(series, count), path.stem, count, console=Console(stderr=True))
            cases = [vars(case) for case in made]
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            save_file({name: torch.cat([case[name] for case in cases]) for name in cases[0]}, partial)
            partial.replace(path)
        return cls(**load_file(path))

    def __getitem__(self, index: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)(**{name: values[index] for name, values in vars(self).items()})

    @property
    def severe(self) -> NDArray[np.bool_]:
        return self.size_mm.numpy() >= LIMITS.severe_mm

    @property
    def poor(self) -> NDArray[np.bool_]:
        """Overall quality: any fault, distortion included."""
        return self.severe | (self.fault.numpy() > 0)


def draw_warp(rng: np.random.Generator, *, severe: bool) -> Warp:
    size_mm = (
        rng.uniform(LIMITS.severe_mm, LARGEST_WARP_MM) if severe else rng.uniform(0, LIMITS.acceptable_mm)
    )
    return Warp(TRAINED[rng.integers(len(TRAINED))], size_mm, rng.normal(0, 1.5))


def acquire(exam: Exam, b_values: Sequence[float], fault: int) -> tuple[Volume, dict[float, Volume]]:
    """Make the exam's T2 and DWI, with one of them ruined by `fault` unless that is 0."""
    b = max(b_values)
    drowning = np.exp(-GLAND_ADC * b) * np.sqrt(1 + b / 150)  # as much noise as the gland has signal at b
    exam.protocol = replace(exam.protocol, noise=float(min(exam.protocol.noise, drowning / 4)))
    if not fault:
        return exam.t2, {b: exam.dwi(b) for b in b_values}
    kind = FAULTS[fault - 1]
    severity = exam.rng.uniform(kind.ruined, max(kind.severities))
    if not isinstance(kind, DwiFault):
        return kind.spoil(exam.t2, exam.gland, severity, exam.rng), {b: exam.dwi(b) for b in b_values}
    acquired = {b: exam.dwi(b) for b in sorted({0.0, *b_values})}  # a fault is sized against the low b
    sound = Subject(exam.t2, exam.gland, Diffusion(acquired, phase_direction=exam.phase_direction))
    spoiled = kind.spoil(sound, severity, exam.rng).acquired
    return exam.t2, {b: spoiled[b] for b in b_values}


def training_cases(
    cases: Sequence[Case], design: Architecture, *, fault_share: float, fields: bool
) -> Iterator[Samples]:
    """An endless seeded series that takes the T2 images in turn, and the two classes."""
    rng, patients = np.random.default_rng(1), [case.patient for case in cases]
    for anatomy in cycle(case.anatomy() for case in cases):
        posed = Exam(anatomy, rng, draw_warp(rng, severe=False), grid=TRAINING_GRID)
        centred = crop_around(posed.gland, posed.t2, design)
        for turn in range(WARPS_PER_POSE):
            exam = posed.again(rng, draw_warp(rng, severe=bool(turn % 2)))
            b_values = list(B_SHARES)[rng.choice(len(B_SHARES), p=list(B_SHARES.values()))]
            fault = int(rng.integers(1, len(FAULTS) + 1)) if rng.random() < fault_share else 0
            fault *= max(b_values) > LOW_B  # several spare the low b
            t2, dwi = acquire(exam, b_values, fault)
            high, b = highest(Diffusion(dwi), dwi[b_values[0]])
            crop = design.crop(centred.centre_mm + rng.normal(0, 1.2, 3), centred.axes)
            truth = _fields(exam, crop) if fields else None
            images = cropped(t2, high, posed.gland, crop)
            images[2] = _misdrawn(images[2], crop, rng)
            yield Samples.one(images, b, exam.warp.size_mm, patients.index(anatomy.patient), fault, truth)


def _misdrawn(outline: Tensor, crop: Grid, rng: np.random.Generator) -> Tensor:
    """The outline off by a millimetre or two, as a segmenter would draw it."""
    scene = Scene(crop, outline, rng)
    error_mm = torch.stack([scene.noise(25) for _ in range(3)], -1) * rng.uniform(0.5, 1.5)
    return sample(outline[None], crop, crop, offsets_mm(crop) + error_mm, extend=True)[0]


def _fields(exam: Exam, crop: Grid) -> Tensor:
    near = torch.from_numpy(soft_outline(exam.gland).voxels)
    moved = torch.from_numpy(exam.displacement.voxels)
    maps = [moved[..., 0], moved[..., 1], (exam.field.shift_mm - exam.warp.bulk_mm).abs(), near]
    z, y, x = FIELD_STRIDE
    return sample(torch.stack(maps), exam.grid, crop, offsets_mm(crop)[::z, ::y, ::x], extend=True)
