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
    from prostate_qc.training.networks import run_segmenter

    run_segmenter(cases, out, Schedule(steps, batch, rate, seed=seed), fold, start)


@app.command()
def displacement(
    out: Out,
    cases: Annotated[
        Path | None, typer.Argument(help="A CSV with the columns image, mask and patient; or as for --exams.")
    ] = None,
    exams: Annotated[
        Path | None, typer.Option(exists=True, help="A folder of DICOM exams, with no masks or labels.")
    ] = None,
    fold: Fold = None,
    start: Start = None,
    steps: Count = 6000,
    batch: Count = 3,
    rate: Annotated[
        float | None,
        typer.Option(min=0, help="The peak learning rate.  [default: 1.3e-3; 2e-4 with exams alone]"),
    ] = None,
    seed: int = 0,
) -> None:
    """Train the displacement network on cases with masks, on a site's unlabelled exams, or on both."""
    from prostate_qc.training.loop import Schedule
    from prostate_qc.training.networks import run_displacement

    if cases and cases.is_dir() and not exams:
        cases, exams = None, cases
    if not (cases or exams):
        raise typer.BadParameter("give a CSV of cases, a folder of exams, or both.")
    if rate is None:
        rate = 1.3e-3 if cases else 2e-4  # a few exams should adjust the built-in weights, not replace them
    run_displacement(cases, exams, out, Schedule(steps, batch, rate, seed=seed), fold, start)


@app.command()
def ensemble(
    cases: Cases, out: Out, fold: Fold = None, trials: Count = 200, work: Work = Path("runs")
) -> None:
    """Fit AutoIQ's ensemble to what the networks in the bundle measure on simulated exams.

    CASES may also be a folder of DICOM exams, of five patients or more.
    """
    from prostate_qc.evaluation.warp.calibration import fit_bundle_ensemble

    fit_bundle_ensemble(cases, out, work, trials, fold)
