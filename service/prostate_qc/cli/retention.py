"""`prostate-qc retention`: the deliberate step that shortens how long images are kept."""

from typing import Annotated

import typer

from prostate_qc.cli.serve import Config, DataDir, existing_store
from prostate_qc.cli.tokens import operator


def retention(
    apply: Annotated[
        bool, typer.Option("--apply", help="Put the settings in force, even if shorter.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before deleting.")] = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Show how long images are kept, or shorten that to what the settings say."""
    from prostate_qc.store.columns import now
    from prostate_qc.store.upkeep.retention import Periods, apply_settings, count_over, in_force

    store = existing_store(config, data_dir)
    with store.read() as session:
        periods, over = in_force(session, store.settings), count_over(session, store.settings)
    for source, each in [("In force", periods), ("In these settings", Periods.longest(store.settings))]:
        typer.echo(
            f"{source}: {each.retention_days:g} days; ignored studies {each.ignored_retention_days:g}."
        )
    typer.echo(
        f"By these settings and today's date, {now():%Y-%m-%d}, the images of {studies(over)} are due."
    )
    if apply and (yes or typer.confirm("Put these settings in force, and delete those images?", abort=True)):
        typer.echo(f"Deleted the images of {studies(apply_settings(store, by=operator()))}.")


def studies(count: int) -> str:
    return "1 study" if count == 1 else f"{count} studies"
