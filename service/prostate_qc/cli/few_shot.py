"""`prostate-qc train protonet`, `evaluate few-shot` and `evaluate ablations`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prostate_qc.cli.evaluate import Bundle, Exams
from prostate_qc.cli.train import Cases, Count, Fold, Out, Start, Work

if TYPE_CHECKING:
    from prostate_qc.training.protonet_recipe import Recipe

RecipeFile = Annotated[
    Path | None, typer.Option(help="A TOML recipe, as in models/recipes.  [default: the paper's]")
]
Poses = Annotated[int, typer.Option(min=2, help="How often each held-out T2 is posed, for nine scans each.")]
WORK = Path("runs/protonet")


def protonet(
    cases: Cases,
    out: Out,
    recipe: RecipeFile = None,
    fold: Fold = None,
    start: Start = None,
    work: Work = WORK,
) -> None:
    """Train the prototypical network, and make its distortion prototypes."""
    from prostate_qc.measure.device import choose_device
    from prostate_qc.training.cases import read_cases, split
    from prostate_qc.training.protonet import train_protonet

    train_protonet(split(read_cases(cases), fold)[0], _recipe(recipe), out, work, choose_device(), start)


def few_shot(
    cases: Cases,
    bundle: Bundle = None,
    fold: Fold = None,
    exams: Exams = None,
    poses: Poses = 4,
    work: Work = WORK,
) -> None:
    """The bundle's prototypical network, adapted from five scans per class."""
    from prostate_qc.evaluation.few_shot_report import bundle_report
    from prostate_qc.measure.bundle import DEFAULT_BUNDLE
    from prostate_qc.training.cases import read_cases

    typer.echo(bundle_report(read_cases(cases), fold, bundle or DEFAULT_BUNDLE, poses, exams, work))


def ablations(
    cases: Cases,
    recipe: RecipeFile = None,
    fold: Annotated[int, typer.Option(min=0, max=3, help="Hold out this quarter of the patients.")] = 0,
    seeds: Count = 3,
    bundle: Annotated[
        Path | None, typer.Option(help="The bundle whose segmenter outlines the glands.")
    ] = None,
    exams: Exams = None,
    poses: Poses = 4,
    work: Work = WORK,
) -> None:
    """Train and compare the few-shot method, its four ablations and three baselines."""
    from prostate_qc.evaluation.few_shot_report import comparison_report
    from prostate_qc.measure.bundle import DEFAULT_BUNDLE
    from prostate_qc.training.cases import read_cases

    typer.echo(
        comparison_report(
            read_cases(cases), fold, _recipe(recipe), seeds, poses, exams, bundle or DEFAULT_BUNDLE, work
        )
    )


def _recipe(path: Path | None) -> "Recipe":
    from prostate_qc.training.protonet_recipe import Recipe

    return Recipe.load(path) if path else Recipe()
