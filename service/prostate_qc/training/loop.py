"""A seeded, resumable training loop with a progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from safetensors.torch import load_file, save, save_file
from torch import Tensor, nn

from prostate_qc.errors import ProstateQCError

WARM_UP_STEPS = 40  # about the memory of Adam's estimate of the gradients' size
SAVE_EVERY = 100  # steps: under a minute's work
MOST_SKIPPED = 10  # steps in a row; more is divergence, and no odd batch


@dataclass(frozen=True)
class Schedule:
    """The rate holds, then falls to zero over the last `cooling` of the steps. With `adam` it holds."""

    steps: int
    batch: int
    rate: float
    cooling: float = 0.6
    seed: int = 0
    optimiser: Literal["muon", "adam"] = "muon"

    def rate_at(self, step: int) -> float:
        """Give the learning rate of a step."""
        if self.optimiser == "adam":
            return self.rate
        return self.rate * min(1, (step + 1) / WARM_UP_STEPS, (1 - step / self.steps) / self.cooling)


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """Gradients that small count for nothing, and make a processor many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_subnormals()
def fit(
    network: nn.Module,
    losses: Callable[[np.random.Generator], dict[str, Tensor]],
    schedule: Schedule,
    checkpoint: Path,
    before_step: Callable[[int], None] = lambda step: None,
) -> None:
    """Minimise the sum of `losses`, going on from `checkpoint` if there is one."""
    optimiser = _Optimiser(network, plain_adam=schedule.optimiser == "adam")
    done = optimiser.restore(checkpoint) if checkpoint.exists() else 0
    console = Console(stderr=True)
    recent: list[list[float]] = []
    skipped = 0
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as progress:
        for step in progress.track(
            range(done, schedule.steps), schedule.steps, done, description=checkpoint.stem
        ):
            before_step(step)
            parts = losses(np.random.default_rng([schedule.seed, step]))
            torch.stack(list(parts.values())).sum().backward()
            skipped = 0 if optimiser.step(schedule.rate_at(step)) else skipped + 1
            if skipped > MOST_SKIPPED:
                raise ProstateQCError(f"Training diverged at step {step}: the gradients are not finite.")
            recent.append([part.item() for part in parts.values()])
            if (step + 1) % SAVE_EVERY == 0 or step + 1 == schedule.steps:
                optimiser.save(checkpoint, step + 1)
                means = (
                    f"{name} {mean:.3f}" for name, mean in zip(parts, np.nanmean(recent, 0), strict=True)
                )
                console.print(f"step {step + 1}:", *means)
                recent.clear()


def save_weights(network: nn.Module, path: Path) -> None:
    """Write a network's weights as float16."""
    path.write_bytes(
        save({name: each.half().contiguous().cpu() for name, each in network.state_dict().items()})
    )


class _Optimiser:
    """Muon for the hidden convolutions and Adam for the rest. Muon wants matrices, so it gets flat copies."""

    def __init__(self, network: nn.Module, *, plain_adam: bool) -> None:
        self.network = network
        hidden = [p for p in network.parameters() if p.ndim > 1 and min(p.shape[:2]) >= 12]
        self.kernels = [] if plain_adam else hidden
        self.matrices = [kernel.detach().flatten(1).clone() for kernel in self.kernels]
        others = [p for p in network.parameters() if all(p is not kernel for kernel in self.kernels)]
        self.parts: list[torch.optim.Optimizer] = (
            [torch.optim.Adam(others)]
            if plain_adam
            else [
                torch.optim.Muon(
                    self.matrices, weight_decay=0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw"
                ),
                torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
            ]
        )

    @torch.no_grad()
    def step(self, rate: float) -> bool:
        """Take a step. Return False if the gradients were not finite, and so were dropped."""
        if finite := bool(nn.utils.clip_grad_norm_(self.network.parameters(), 2.0).isfinite()):
            for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
                matrix.grad = None if kernel.grad is None else kernel.grad.flatten(1)
            for part in self.parts:
                part.param_groups[0]["lr"] = rate
                part.step()
            for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
                kernel.copy_(matrix.view(kernel.shape))
        self.network.zero_grad()
        return finite

    def save(self, path: Path, step: int) -> None:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for number, part in enumerate(self.parts):
            for index, state in part.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        save_file(
            {name: t.contiguous() for name, t in tensors.items()} | {"step": torch.tensor(step)}, partial
        )
        partial.replace(path)

    def restore(self, path: Path) -> int:
        tensors = load_file(path)
        self.network.load_state_dict({name: tensors[f"network/{name}"] for name in self.network.state_dict()})
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            matrix.copy_(kernel.detach().flatten(1))
        for number, part in enumerate(self.parts):
            saved = part.state_dict()
            for key in (key for key in tensors if key.startswith(f"{number}/")):
                _, index, name = key.split("/")
                saved["state"].setdefault(int(index), {})[name] = tensors[key]
            part.load_state_dict(saved)
        return int(tensors["step"])
