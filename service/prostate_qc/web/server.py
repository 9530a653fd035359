"""The API role: the application on its socket."""

import socket
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.runtime.chores import heartbeat
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.store.database import Store
from prostate_qc.store.heartbeats import ServiceRole
from prostate_qc.web.app import create_app


class Server(uvicorn.Server):
    """uvicorn ends the lifespan only after the last request, so held ones must be let go before that."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        assert isinstance(self.config.app, FastAPI)
        self.config.app.state.changes.stop()
        await super().shutdown(sockets)


def run_api(store: Store) -> None:
    """Serve the REST API and the pages until SIGTERM or SIGINT."""
    settings = store.settings
    config = uvicorn.Config(
        create_app(store),
        ssl_certfile=settings.http_tls_certificate,
        ssl_keyfile=settings.http_tls_key,
        log_config=None,
        access_log=False,  # addresses hold patient IDs; the audit trail records who saw what
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    family = socket.AF_INET6 if ip_address(settings.http_host).version == 6 else socket.AF_INET
    try:
        config.load()
    except OSError as error:
        raise ProstateQCError(f"Cannot load http_tls_certificate or http_tls_key: {error}.") from error
    try:
        listening = socket.create_server(
            (settings.http_host, settings.http_port), family=family, backlog=1024
        )
    except OSError as error:
        raise ProstateQCError(
            f"Cannot listen on http_port {settings.http_port}: {error.strerror}."
        ) from error
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info(f"The page is at {settings.page_address}")
    with heartbeat(store, ServiceRole.API, lambda: True):
        Server(config).run([listening])
