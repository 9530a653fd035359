"""The API role's application: the REST API and the pages, on one store."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from prostate_qc.store.access.tokens import Access, ensure_first_token
from prostate_qc.store.database import Store
from prostate_qc.web import api, pages, probes
from prostate_qc.web.changes import Changes
from prostate_qc.web.failures import handle_failures
from prostate_qc.web.fields import COMMON_PROBLEMS
from prostate_qc.web.headers import SecurityHeaders
from prostate_qc.web.parameters import refuse_unknown_parameters
from prostate_qc.web.read_audit import ViewLog

LARGEST_BODY_BYTES = 2 * 2**20
DESCRIPTION = """\
Says whether a prostate MRI exam should be rescanned, which series, and why. For research use; not a \
medical device. All but the two probes need `Authorization: Bearer TOKEN`. A measurement that could not be \
made is null, never 0."""

log = logging.getLogger(__name__)


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Say each operation's role in words too, since viewers do not show the scopes of a bearer token."""
        if self.openapi_schema is None:
            for operations in super().openapi()["paths"].values():
                for operation in operations.values():
                    needs = operation.get("security", [])
                    if roles := [role for need in needs for scopes in need.values() for role in scopes]:
                        least = max(roles, key=list(Access).index)
                        operation["description"] = f"{operation.get('description', '')}\n\n**Role:** {least}"
        return super().openapi()


def create_app(store: Store) -> FastAPI:
    """Build the application from every router in `api` and `pages`."""
    if ensure_first_token(store):
        log.info("Generated the administrator's token in %s", store.settings.token_file)

    app = _Application(
        title="prostate-qc",
        version=version("prostate-qc"),
        description=DESCRIPTION,
        lifespan=_lifespan,
        dependencies=[Depends(refuse_unknown_parameters)],
        docs_url=None,  # FastAPI's two reference pages load their scripts from the internet
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        max_body_size=LARGEST_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # traces would carry patient IDs
    )
    app.state.store, app.state.changes, app.state.views = store, Changes(store), ViewLog(store)
    app.add_middleware(SecurityHeaders)
    handle_failures(app)
    for router in _routers(api):
        app.include_router(router, responses=COMMON_PROBLEMS)
    for router in (probes.router, *_routers(pages)):
        app.include_router(router)
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    return app


def _routers(package: ModuleType) -> list[APIRouter]:
    """Collect the `router` of every module in the package that has one."""
    modules = [import_module(f"{package.__name__}.{each.name}") for each in iter_modules(package.__path__)]
    return [module.router for module in modules if hasattr(module, "router")]


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.changes.start()
    with app.state.views.writing():
        yield
    app.state.changes.stop()
