"""`prostate-qc evaluate`: measure a bundle on a CSV of cases."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_qc.cli.train import Cases, Count, Work

app = typer.Typer(help="Measure a bundle of models. The tables go to standard output as Markdown.")

Bundle = Annotated[Path | None, typer.Option(help="The bundle to measure, instead of the built-in one.")]
Fold = Annotated[int | None, typer.Option(min=0, max=3, help="Only the patients held out by this fold.")]
Exams = Annotated[Path | None, typer.Option(help="A folder of real DICOM exams to add known warps to.")]


@app.command()
def segmenter(cases: Cases, bundle: Bundle = None, fold: Fold = None) -> None:
    """Dice against the cases' masks, by contrast."""
    from prostate_qc.evaluation.segmenter_report import segmenter_report
    from prostate_qc.measure.bundle import DEFAULT_BUNDLE

    typer.echo(segmenter_report(cases, bundle or DEFAULT_BUNDLE, fold))


@app.command()
def distortion(
    cases: Cases,
    bundle: Bundle = None,
    fold: Fold = None,
    exams: Exams = None,
    trials: Count = 1100,
    real_trials: Count = 48,
    work: Work = Path("runs"),
) -> None:
    """Errors in mm and verdicts under simulated warps, and on scans that must never be accepted."""
    from prostate_qc.evaluation.distortion_report import distortion_report
    from prostate_qc.measure.bundle import DEFAULT_BUNDLE

    typer.echo(distortion_report(cases, bundle or DEFAULT_BUNDLE, fold, exams, trials, real_trials, work))
