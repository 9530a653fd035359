"""`prostate-qc backup` and `restore`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from prostate_qc.cli.serve import Config, DataDir, existing_store


def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Copy the database and the files to a folder. The service may keep running."""
    from prostate_qc.store.backup import back_up

    typer.echo(
        f"Backed up {back_up(existing_store(config, data_dir), folder, _progress)} studies to {folder}."
    )


def restore(
    folder: Annotated[Path, typer.Argument(help="Made by `backup`, of this release or an earlier one.")],
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Fill an empty database and data folder from a backup, on SQLite or PostgreSQL alike."""
    from prostate_qc.settings import load_settings
    from prostate_qc.store.backup import restore_from
    from prostate_qc.store.database import Store

    store = Store(load_settings(config, data_dir=data_dir))
    typer.echo(f"Restored {restore_from(folder, store, _progress)} studies.")


def _progress(folders: list[Path]) -> Iterable[Path]:
    from rich.console import Console
    from rich.progress import track

    return track(folders, "Copying studies", console=Console(stderr=True), transient=True)
