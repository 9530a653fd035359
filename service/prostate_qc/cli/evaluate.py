"""`prostate-qc evaluate`: measure a bundle on a CSV of cases."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_qc.cli.train import Cases, Work

app = typer.Typer(help="Measure a bundle of models. The tables go to standard output as Markdown.")

Bundle = Annotated[Path | None, typer.Option(help="The bundle to measure, instead of the built-in one.")]
Fold = Annotated[int | None, typer.Option(min=0, max=3, help="Only the patients held out by this fold.")]
Exams = Annotated[Path | None, typer.Option(help="A folder of real DICOM exams to add known warps to.")]
Lists = Annotated[
    list[Path], typer.Argument(help="One or more CSVs with the columns image, mask and patient.")
]


@app.command()
def segmenter(cases: Cases, bundle: Bundle = None, fold: Fold = None) -> None:
    """Dice against the cases' masks, by contrast."""
    from prostate_qc.evaluation.segmenter_report import segmenter_report
    from prostate_qc.measure.bundle import DEFAULT_BUNDLE

    typer.echo(segmenter_report(cases, bundle or DEFAULT_BUNDLE, fold))


@app.command()
def distortion(
    cases: Lists,
    bundle: Bundle = None,
    fold: Fold = None,
    exams: Exams = None,
    trials: Annotated[int, typer.Option(min=1, help="Warps of synthesised DWI.")] = 480,
    real_trials: Annotated[int, typer.Option(min=1, help="Warps added to each real exam.")] = 48,
    guard_trials: Annotated[
        int | None, typer.Option(min=1, help="Trials of each fault and look-alike.  [default: trials / 32]")
    ] = None,
    work: Work = Path("runs"),
) -> None:
    """Errors in mm and verdicts under simulated warps, faults and look-alikes, on held-out patients."""
    from prostate_qc.evaluation.warp.report import Counts, distortion_report
    from prostate_qc.measure.bundle import DEFAULT_BUNDLE

    counts = Counts(trials, real_trials, guard_trials or max(trials // 32, 1))
    typer.echo(distortion_report(cases, bundle or DEFAULT_BUNDLE, fold, exams, counts, work))
