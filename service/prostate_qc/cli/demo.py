"""`prostate-qc demo`: the service, with three phantom exams sent to it as a console would."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prostate_qc.cli.serve import DicomPort, HttpPort
from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    import httpx

    from prostate_qc.settings import Settings


def demo(
    data_dir: Annotated[Path, typer.Option(help="Kept apart from a real service's.")] = Path("data/demo"),
    dicom_port: DicomPort = None,
    http_port: HttpPort = None,
) -> None:
    """Start the service, send it a clean, a distorted and a restless phantom, and keep serving."""
    from prostate_qc.settings import load_settings

    settings = load_settings(data_dir=data_dir, dicom_port=dicom_port, http_port=http_port)
    if settings.database_url or settings.pacs or settings.http_tls or settings.dicom_tls_certificate:
        raise ProstateQCError("The demo is no guest on a real service: unset database_url, pacs and TLS.")
    options = [
        f"--{name.replace('_', '-')}={getattr(settings, name)}"
        for name in ("data_dir", "dicom_port", "http_port")
    ]
    typer.echo("Starting the service and drawing three phantoms…", err=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    command = [sys.executable, "-m", "prostate_qc", "serve", *options]
    with subprocess.Popen(command, env={"PQC_LOG_LEVEL": "error", **os.environ}) as service:
        try:
            with suppress(KeyboardInterrupt):
                _show(settings, service)
                service.wait()
        finally:
            service.terminate()


def _show(settings: "Settings", service: "subprocess.Popen[bytes]") -> None:
    import httpx

    from prostate_qc.dicom.sender import send
    from prostate_qc.results import StudyDocument
    from prostate_qc.simulation.phantom_demo import demo_day

    sendings = demo_day()
    with httpx.Client(base_url=settings.page_address, timeout=90, trust_env=False) as api:
        _wait_until_ready(api, service)
        token = (
            settings.api_token.get_secret_value() if settings.api_token else settings.token_file.read_text()
        )
        api.headers["Authorization"] = f"Bearer {token.strip()}"
        for title, images, until in sendings:
            send(
                images,
                settings.dicom_host,
                settings.dicom_port,
                called_ae=settings.ae_title,
                calling_ae="DEMO",
            )
            answer = api.get(
                f"/api/v1/studies/{images[0].StudyInstanceUID}", params={"wait": 60, "until": until}
            )
            if answer.is_error:
                raise ProstateQCError(f"The service answered {answer.status_code}: {answer.text}")
            study = StudyDocument.model_validate_json(answer.content)
            latest = study.scans[-1] if study.scans else study
            typer.echo(f"\n{title}: {latest.recommendation or latest.state}")
            for note in (*latest.reasons, *study.advice):
                typer.echo(f"  {note.text}")
    typer.echo(f"\nThe page: {settings.page_address}")
    typer.echo(f"Sign in with {'PQC_API_TOKEN' if settings.api_token else f'this token: {token.strip()}'}")
    typer.echo(f"Send your own exams to {settings.ae_title} on port {settings.dicom_port}. Ctrl-C stops.")


def _wait_until_ready(api: "httpx.Client", service: "subprocess.Popen[bytes]") -> None:
    import httpx

    while service.poll() is None:
        with suppress(httpx.TransportError):
            if (answer := api.get("/readyz")).is_success:
                return
            if '"disk":false' in answer.text:
                raise ProstateQCError("The disk has less free space than min_free_mb (PQC_MIN_FREE_MB).")
        time.sleep(0.25)
    raise ProstateQCError("The service did not start.")
