"""From a CSV of cases to the weights of the segmenter or the displacement network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import nn

from prostate_qc.measure.bundle import DISPLACEMENT, SEGMENTER
from prostate_qc.measure.device import choose_device, placed
from prostate_qc.measure.unet import GlandNetwork
from prostate_qc.measure.warp.network import WarpNetwork
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.phantom import Pelvis
from prostate_qc.simulation.simulator import EXAM_GRID
from prostate_qc.training.cases import read_cases, split
from prostate_qc.training.displacement import train_displacement
from prostate_qc.training.loop import Schedule, save_weights
from prostate_qc.training.segmenter import train_segmenter

PHANTOM_SEEDS = range(1000, 1003)  # they add shapes; the demo and the tests use other seeds
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Training(Generic[Network]):
    file_name: str
    make: Callable[[], Network]
    train: Callable[[Network, Sequence[Anatomy], Schedule, Path], None]

    def run(
        self, cases: Path, bundle: Path, schedule: Schedule, fold: int | None, start: Path | None
    ) -> None:
        """A checkpoint in `bundle` resumes a stopped run, and is gone once the weights are written."""
        anatomies = [case.anatomy() for case in split(read_cases(cases), fold)[0]]
        for seed in PHANTOM_SEEDS:
            scan = Pelvis(seed).scan(EXAM_GRID)
            anatomies.append(Anatomy.of(f"phantom-{seed}", scan.t2, scan.gland, is_t2=True))
        torch.manual_seed(schedule.seed)
        network = placed(self.make(), choose_device(), start)
        weights = bundle / self.file_name
        checkpoint = weights.with_suffix(".checkpoint")
        self.train(network, anatomies, schedule, checkpoint)
        save_weights(network, weights)
        checkpoint.unlink()


SEGMENTER_TRAINING = Training(SEGMENTER, GlandNetwork, train_segmenter)
DISPLACEMENT_TRAINING = Training(DISPLACEMENT, WarpNetwork, train_displacement)
