"""`prostate-qc train t2` and `evaluate t2`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_qc.cli.train import Cases, Count, Fold, Out, Rate, Start

Series = Annotated[
    list[Path] | None,
    typer.Option(
        exists=True, help="A further sound T2 in any plane, as a DICOM folder or a file. Repeat it."
    ),
]


def train_t2(
    cases: Cases,
    out: Out,
    series: Series = None,
    fold: Fold = None,
    start: Start = None,
    steps: Count = 20000,
    batch: Count = 32,
    rate: Rate = 3e-3,
    seed: int = 0,
) -> None:
    """Train the network that reads a T2's artefacts, noise and blur."""
    from prostate_qc.training.loop import Schedule
    from prostate_qc.training.t2 import train_into

    train_into(out, cases, series or [], Schedule(steps, batch, rate, seed=seed), fold, start)
