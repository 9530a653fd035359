"""`prostate-qc train`: rebuild each model of a bundle from a CSV of cases."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Rebuild a model from a CSV of cases. Run a stopped command again to resume it.")

Cases = Annotated[Path, typer.Argument(help="A CSV with the columns image, mask and patient.")]
Out = Annotated[Path, typer.Option(help="The bundle folder to write into.")]
Work = Annotated[Path, typer.Option(help="A folder for results so far, from which a stopped run resumes.")]
Fold = Annotated[int | None, typer.Option(min=0, max=3, help="Hold out this quarter of the patients.")]
Start = Annotated[Path | None, typer.Option(exists=True, help="Weights to go on from.")]
Count = Annotated[int, typer.Option(min=1)]
Rate = Annotated[float, typer.Option(min=0, help="The peak learning rate.")]


@app.command()
def segmenter(
    cases: Cases,
    out: Out,
    fold: Fold = None,
    start: Start = None,
    steps: Count = 9000,
    batch: Count = 3,
    rate: Rate = 2e-3,
    seed: int = 0,
) -> None:
    """Train the gland segmenter."""
    from prostate_qc.training.loop import Schedule
    from prostate_qc.training.networks import SEGMENTER_TRAINING

    SEGMENTER_TRAINING.run(cases, out, Schedule(steps, batch, rate, seed=seed), fold, start)


@app.command()
def displacement(
    cases: Cases,
    out: Out,
    fold: Fold = None,
    start: Start = None,
    steps: Count = 6000,
    batch: Count = 3,
    rate: Rate = 1.3e-3,
    seed: int = 0,
) -> None:
    """Train the displacement network."""
    from prostate_qc.training.loop import Schedule
    from prostate_qc.training.networks import DISPLACEMENT_TRAINING

    DISPLACEMENT_TRAINING.run(cases, out, Schedule(steps, batch, rate, seed=seed), fold, start)


@app.command()
def ensemble(
    cases: Cases, out: Out, fold: Fold = None, trials: Count = 200, work: Work = Path("runs")
) -> None:
    """Fit AutoIQ's ensemble to what the networks in the bundle measure on simulated exams."""
    from prostate_qc.evaluation.calibration import fit_bundle_ensemble

    fit_bundle_ensemble(cases, out, work, trials, fold)
