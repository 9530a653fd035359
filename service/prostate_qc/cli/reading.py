"""What the commands that read a folder of DICOM files share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    from prostate_qc.dicom.folder import Folder
    from prostate_qc.plan.attempts import Plan
    from prostate_qc.results import Value
    from prostate_qc.settings import Settings

T = TypeVar("T")
MAX_NAMED_FILES = 10

FolderArgument = Annotated[Path, typer.Argument(help="A folder, searched with all below it, or one file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Scanner = Annotated[str | None, typer.Option(help="Read the series by this scanner's rules in the settings.")]


def progress(items: Sequence[T], description: str) -> Iterable[T]:
    """Show a bar on a terminal's standard error, or one line in a log."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    if console.is_terminal:
        return track(items, description, console=console, transient=True)
    typer.echo(f"{description} ({len(items)})", err=True)
    return items


def read(root: Path) -> "Folder":
    """Read the headers under a folder, and name the files that are skipped."""
    from prostate_qc.dicom.folder import files_under, read_folder

    folder = read_folder(progress(files_under(root), "Reading files"))
    for path, why in list(folder.skipped.items())[:MAX_NAMED_FILES]:
        typer.echo(f"Skipped {path}: {why}", err=True)
    if len(folder.skipped) > MAX_NAMED_FILES:
        typer.echo(f"Skipped {len(folder.skipped) - MAX_NAMED_FILES} more files.", err=True)
    if not folder.studies:
        raise ProstateQCError(f"There is no readable DICOM file in {root}.")
    return folder


def plans(folder: "Folder", settings: "Settings", scanner: str | None) -> list["Plan"]:
    """Plan each study of a folder."""
    from prostate_qc.dicom.folder import named
    from prostate_qc.plan.attempts import plan_study

    if scanner and scanner not in settings.scanners:
        raise ProstateQCError(f"The settings have no scanner called {scanner}.")
    return [plan_study(named(headers, settings, scanner), settings.rules) for headers in folder.studies]


def print_json(documents: Iterable["Value"]) -> None:
    """Print a JSON list, each document as it comes."""
    import json
    from textwrap import indent

    before = "["
    for document in documents:
        typer.echo(
            f"{before}\n{indent(json.dumps(document.model_dump(mode='json'), indent=2), '  ')}", nl=False
        )
        before = ","
    typer.echo("[]" if before == "[" else "\n]")
