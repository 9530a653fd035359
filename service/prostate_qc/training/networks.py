"""From a CSV of cases to the weights of the segmenter or the displacement network."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file
from torch import nn

from prostate_qc.measure.device import choose_device
from prostate_qc.training.anatomy import Anatomy
from prostate_qc.training.cases import read_cases, split
from prostate_qc.training.loop import Schedule, save_weights
from prostate_qc.training.phantom import Pelvis
from prostate_qc.training.simulator import EXAM_GRID

PHANTOM_SEEDS = range(1000, 1003)  # they add shapes; the demo and the tests use other seeds
Network = TypeVar("Network", bound=nn.Module)


def rebuild(
    make: Callable[[], Network],
    train: Callable[[Network, Sequence[Anatomy], Schedule, Path], None],
    cases: Path,
    weights: Path,
    schedule: Schedule,
    fold: int | None,
    start: Path | None,
) -> None:
    """Train, from `start` if given, and write `weights`. A checkpoint beside them resumes a stopped run."""
    anatomies = [case.anatomy() for case in split(read_cases(cases), fold)[0]]
    for seed in PHANTOM_SEEDS:
        scan = Pelvis(seed).scan(EXAM_GRID)
        anatomies.append(Anatomy.of(f"phantom-{seed}", scan.t2, scan.gland, is_t2=True))
    torch.manual_seed(schedule.seed)
    torch.set_flush_denormal(True)
    network = make()
    if start:
        network.load_state_dict(load_file(start))
    network.to(choose_device(), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    checkpoint = weights.with_suffix(".checkpoint")
    train(network, anatomies, schedule, checkpoint)
    save_weights(network, weights)
    checkpoint.unlink()
