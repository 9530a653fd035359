"""What operations ask: is it alive, can it assess, and how is it doing."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field

from prostate_qc.store import metrics
from prostate_qc.store.readiness import readiness
from prostate_qc.web.access import Technologist
from prostate_qc.web.context import Ctx
from prostate_qc.web.fields import COMMON_PROBLEMS

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    alive: bool


class Readiness(BaseModel):
    ready: bool
    parts: dict[str, bool] = Field(description="Database, listener, both workers and free disk space")


@router.get("/healthz")
async def health() -> Health:
    """The API process is alive. Needs no token."""
    return Health(alive=True)


@router.get("/readyz", responses={503: {"model": Readiness, "description": "A part is missing"}})
def ready(store: Ctx, response: Response) -> Readiness:
    """The service is able to assess an exam. Needs no token."""
    parts = readiness(store)
    response.status_code = 200 if all(parts.values()) else 503
    return Readiness(ready=all(parts.values()), parts=parts)


@router.get(
    "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}, **COMMON_PROBLEMS}
)
def read_metrics(store: Ctx, _: Technologist) -> Response:
    """Prometheus metrics of all roles."""
    return Response(metrics.render(store), media_type=CONTENT_TYPE_LATEST)
