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
    calling_ae: Annotated[str, typer.Option(help="Our AE title, which names the first scanner whose images it sends.")] = "PQC_SEND",
    tls_ca: Annotated[
        Path | None, typer.Option(help="Use TLS, and trust this certificate.", exists=True, dir_okay=False)
    ] = None,
    config: Config = None,
) -> None:
    """Push a folder of DICOM files to a running service."""
    import ssl

    from prostate_qc.dicom.peer import Peer
    from prostate_qc.dicom.sender import require_stored, store_each
    from prostate_qc.settings import load_settings

    settings = load_settings(config, dicom_port=port, ae_title=called_ae)
    paths = list(read(folder).paths.values())
    tls = ssl.create_default_context(cafile=tls_ca) if tls_ca else None
    peer = Peer(host, settings.dicom_port, settings.ae_title, calling_ae, tls)
    sent = zip(progress(paths, "Sending"), store_each(paths, peer), strict=True)
    require_stored(peer, [problem and f"{path}: {problem.text} {problem.comment}" for path, problem in sent])
    typer.echo(f"Sent {len(paths)} objects to {peer}.")
