"""What the commands that read a folder of DICOM files share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    from prostate_qc.dicom.folder import Folder
    from prostate_qc.dicom.header import Header
    from prostate_qc.plan.attempts import Plan
    from prostate_qc.results import Value
    from prostate_qc.settings import Settings

T = TypeVar("T")
MAX_NAMED_FILES = 10

FolderArgument = Annotated[Path, typer.Argument(help="A folder, searched with all below it, or one file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Scanner = Annotated[str | None, typer.Option(help="Read the series by this scanner's rules in the settings.")]


def progress(items: Sequence[T], description: str) -> Iterable[T]:
    """A bar on a terminal's standard error; a line in a log."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    if console.is_terminal:
        return track(items, description, console=console, transient=True)
    typer.echo(f"{description} ({len(items)})", err=True)
    return items


def read(root: Path) -> "Folder":
    from prostate_qc.dicom.folder import files_under, read_folder

    folder = read_folder(progress(files_under(root), "Reading files"))
    for path, why in list(folder.skipped.items())[:MAX_NAMED_FILES]:
        typer.echo(f"Skipped {path}: {why}", err=True)
    if len(folder.skipped) > MAX_NAMED_FILES:
        typer.echo(f"Skipped {len(folder.skipped) - MAX_NAMED_FILES} more files.", err=True)
    if not folder.studies:
        raise ProstateQCError(f"There is no readable DICOM file in {root}.")
    return folder


def plans(
    folder: "Folder", settings: "Settings", scanner: str | None, *, assess_anyway: bool = False
) -> list["Plan"]:
    """Plan each study. Files have no calling AE title, so the station name stands in."""
    from prostate_qc.plan.attempts import plan_study

    if scanner and scanner not in settings.scanners:
        raise ProstateQCError(f"The settings have no scanner called {scanner}.")

    def named(header: "Header") -> "Header":
        name = scanner or settings.scanner_name(
            header.station_name, header.station_name, header.serial_number
        )
        return header.model_copy(update={"scanner": name})

    return [
        plan_study(map(named, each), settings.rules, assess_anyway=assess_anyway) for each in folder.studies
    ]


def print_json(documents: Iterable["Value"]) -> None:
    import json

    typer.echo(json.dumps([document.model_dump(mode="json") for document in documents], indent=2))
