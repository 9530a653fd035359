"""`prostate-qc send`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_qc.cli.reading import FolderArgument, progress, read
from prostate_qc.cli.serve import Config


def send(
    folder: FolderArgument,
    host: Annotated[str, typer.Option(help="Where the service runs.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option("--port", "--dicom-port", help="Its DICOM port.  [default: 11112]")
    ] = None,
    called_ae: Annotated[str | None, typer.Option(help="Its AE title.  [default: PROSTATE_QC]")] = None,
    calling_ae: Annotated[
        str, typer.Option(help="Our AE title, which names the first scanner that it sends for.")
    ] = "PQC_SEND",
    tls_ca: Annotated[
        Path | None, typer.Option(help="Use TLS, and trust this certificate.", exists=True, dir_okay=False)
    ] = None,
    config: Config = None,
) -> None:
    """Push a folder of DICOM files to a running service."""
    import ssl

    from prostate_qc.dicom import sender
    from prostate_qc.settings import load_settings

    settings = load_settings(config, dicom_port=port, ae_title=called_ae)
    paths = list(read(folder).paths.values())
    bar = iter(progress(paths, "Sending"))
    next(bar)
    sender.send(
        paths,
        host,
        settings.dicom_port,
        called_ae=settings.ae_title,
        calling_ae=calling_ae,
        tls=ssl.create_default_context(cafile=tls_ca) if tls_ca else None,
        on_sent=lambda: next(bar, None),
    )
    typer.echo(f"Sent {len(paths)} objects to {settings.ae_title} at {host}:{settings.dicom_port}.")
