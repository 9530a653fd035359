"""`prostate-qc train t2` and `evaluate t2`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_qc.cli.evaluate import Bundle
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
    steps: Count = 11000,
    batch: Count = 32,
    rate: Rate = 3e-3,
    seed: int = 0,
) -> None:
    """Train the network that reads a T2's artefacts, noise and blur."""
    from prostate_qc.training.loop import Schedule
    from prostate_qc.training.t2 import train_into

    train_into(out, cases, series or [], Schedule(steps, batch, rate, seed=seed), fold, start)


def evaluate_t2(
    cases: Cases,
    scan: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="A further axial T2, which needs no mask. Repeat it."),
    ] = None,
    bundle: Bundle = None,
    draws: Annotated[int, typer.Option(min=1, help="How often each fault is drawn for each T2.")] = 1,
) -> None:
    """The T2's checks, on patients whom their network never saw, sound and with simulated faults."""
    from prostate_qc.evaluation.readability.t2_report import t2_report, unseen_scans

    typer.echo(t2_report(unseen_scans(cases, scan or [], bundle), bundle, draws))
