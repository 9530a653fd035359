"""`prostate-qc serve`, and the two small commands that containers need beside it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    from prostate_qc.store.database import Store

RoleName = Literal["listener", "preprocess", "inference", "api"]
DataDir = Annotated[Path | None, typer.Option(help="The service's data folder.  [default: data]")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings; PQC_* variables override it.")]
DicomPort = Annotated[int | None, typer.Option(help="The port that consoles send to.  [default: 11112]")]
HttpPort = Annotated[int | None, typer.Option(help="The port of the page and the API.  [default: 8000]")]


def serve(
    role: Annotated[RoleName | None, typer.Option(help="Run one role instead of all.")] = None,
    data_dir: DataDir = None,
    dicom_port: DicomPort = None,
    http_port: HttpPort = None,
    config: Config = None,
) -> None:
    """Receive exams over DICOM, assess them, and serve the results."""
    from prostate_qc.settings import load_settings

    settings = load_settings(config, data_dir=data_dir, dicom_port=dicom_port, http_port=http_port)

    from prostate_qc.pipeline.runtime import supervisor

    if role is None:
        supervisor.run_all(settings, _run_api)
    else:
        supervisor.prepare(settings)
        supervisor.run_role(settings, supervisor.ServiceRole(role), _run_api)


def _run_api(store: "Store") -> None:
    """Import the web libraries only in the process that serves with them."""
    from prostate_qc.web.server import run_api

    run_api(store)


def migrate(data_dir: DataDir = None, config: Config = None) -> None:
    """Create the database, or bring it up to this release. `serve` does this too."""
    from prostate_qc.pipeline.runtime.supervisor import prepare
    from prostate_qc.settings import load_settings

    prepare(load_settings(config, data_dir=data_dir))
    typer.echo("The database is up to date.")


def health(
    role: Annotated[RoleName, typer.Argument(help="The role to look for.")],
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Exit with 0 if a role is ready on this host: a container's health check."""
    from sqlalchemy.exc import SQLAlchemyError

    from prostate_qc.store.heartbeats import alive, this_host

    try:
        with existing_store(config, data_dir).read() as session:
            ready = [
                process.role for process in alive(session) if process.ready and process.host == this_host()
            ]
    except SQLAlchemyError as error:
        raise ProstateQCError("The database is unavailable.") from error
    if role not in ready:
        raise ProstateQCError(f"No {role} role is ready on this host.")


def existing_store(config: Path | None, data_dir: Path | None) -> "Store":
    """For commands that act on a service's data: a mistyped folder must not become an empty service."""
    from prostate_qc.settings import load_settings
    from prostate_qc.store.database import SQLITE_FILE, Store

    settings = load_settings(config, data_dir=data_dir)
    if not (settings.data_dir / ("studies" if settings.database_url else SQLITE_FILE)).exists():
        raise ProstateQCError(f"No service has run in {settings.data_dir}. Give its folder with --data-dir.")
    return Store(settings)
