"""The API role's application: the REST API and the pages, on one store."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from socket import socket

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from prostate_qc.store.database import Store
from prostate_qc.store.tokens import ensure_first_token
from prostate_qc.web import (
    actions,
    adaptation,
    adaptation_pages,
    administration,
    board_page,
    labels,
    pages,
    pictures,
    probes,
    scanners,
    sign_in,
    studies,
    trends,
)
from prostate_qc.web.changes import Changes
from prostate_qc.web.failures import handle_failures
from prostate_qc.web.fields import COMMON_PROBLEMS
from prostate_qc.web.headers import SecurityHeaders
from prostate_qc.web.views import ViewLog

LARGEST_BODY_BYTES = 2 * 2**20
DESCRIPTION = """\
Says whether a prostate diffusion scan is too distorted to read, and what to change. For research use; not a \
medical device. All but the two probes need `Authorization: Bearer TOKEN`. A measurement that could not be \
made is null, never 0."""

log = logging.getLogger(__name__)


def create_app(store: Store) -> FastAPI:
    if ensure_first_token(store):
        log.info("Generated the administrator's token in %s", store.settings.token_file)

    app = FastAPI(
        title="prostate-qc",
        version=version("prostate-qc"),
        description=DESCRIPTION,
        lifespan=_lifespan,
        docs_url=None,  # FastAPI's two reference pages load their scripts from the internet
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        max_body_size=LARGEST_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # traces would carry patient IDs
    )
    app.state.store, app.state.changes, app.state.views = store, Changes(store), ViewLog(store)
    app.add_middleware(SecurityHeaders)
    handle_failures(app)
    for api in (studies, pictures, actions, scanners, trends, labels, adaptation, administration):
        app.include_router(api.router, responses=COMMON_PROBLEMS)
    for other in (probes, sign_in, board_page, pages, adaptation_pages):
        app.include_router(other.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.changes.start()
    with app.state.views.writing():
        yield
    app.state.changes.stop()


class Server(uvicorn.Server):
    """uvicorn ends the lifespan only after the last request, so held ones must be let go before that."""

    async def shutdown(self, sockets: list[socket] | None = None) -> None:
        assert isinstance(self.config.app, FastAPI)
        self.config.app.state.changes.stop()
        await super().shutdown(sockets)
