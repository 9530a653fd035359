"""`prostate-qc backup` and `restore`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from prostate_qc.cli.serve import Config, DataDir, existing_store
from prostate_qc.errors import ProstateQCError

NO_MANIFEST = "It is from release 0.1.0 and has no checksums, so its files were checked against its rows."


def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder; with --verify, a backup.")],
    verify: Annotated[bool, typer.Option("--verify", help="Check a backup instead of making one.")] = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Copy the database and the files to a folder. The service may keep running."""
    from prostate_qc.store.upkeep.backup import back_up
    from prostate_qc.store.upkeep.backup_check import check

    if verify:
        contents = check(folder, _progress)
        if contents.damaged:
            raise ProstateQCError(f"The backup {folder} is damaged. {contents.damage}")
        typer.echo(f"The backup is whole: {contents.studies} studies, {len(contents.intact)} files.")
        if not contents.has_manifest:
            typer.echo(NO_MANIFEST)
        return
    contents = back_up(existing_store(config, data_dir), folder, _progress)
    typer.echo(f"Backed up {contents.studies} studies to {folder}.")
    if contents.damaged:
        raise ProstateQCError(
            f"The backup can be restored, but the data folder had already lost images. {contents.damage} "
            "Keep your earlier backups, and send those exams again."
        )


def restore(
    folder: Annotated[Path, typer.Argument(help="Made by `backup`, of this release or an earlier one.")],
    salvage: Annotated[bool, typer.Option("--salvage", help="Restore it without its damaged files.")] = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Check a backup, and fill an empty database and data folder from it, on SQLite or PostgreSQL alike."""
    from prostate_qc.settings import load_settings
    from prostate_qc.store.database import Store
    from prostate_qc.store.upkeep.backup import restore_from

    store = Store(load_settings(config, data_dir=data_dir))
    contents = restore_from(folder, store, _progress, salvage=salvage)
    typer.echo(f"Restored {contents.studies} studies.")
    if contents.damaged:
        typer.echo(f"{contents.damage} They were left out; send those exams again.", err=True)


def _progress(names: list[str], step: str) -> Iterable[str]:
    from rich.console import Console
    from rich.progress import track

    return track(names, step, console=Console(stderr=True), transient=True)
