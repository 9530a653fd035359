"""What operations ask: is it alive, can it assess, and how is it doing."""

from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from pydantic import BaseModel, Field

from prostate_qc.site.commissioning.drift import flags
from prostate_qc.store import metrics, scanners
from prostate_qc.store.blinding import Sight
from prostate_qc.store.upkeep.readiness import readiness
from prostate_qc.web.access import Technologist
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import COMMON_PROBLEMS

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    alive: bool


class Readiness(BaseModel):
    ready: bool
    parts: dict[str, bool] = Field(
        description="Database, listener, both workers, and a disk with room that takes a write"
    )


@dataclass(frozen=True)
class _Collected:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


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
def read_metrics(store: Ctx, db: Db, caller: Technologist) -> Response:
    """Prometheus metrics of all roles. Verdicts in shadow mode are withheld from all but administrators."""
    sight = Sight.of_totals(db, caller)
    validated = {scanner.name: scanner.validated for scanner in scanners.profiles(db)}
    families = [
        *metrics.collect(store, db, sight),
        metrics.gauge("pqc_scanner_validated", "1 while its validation holds", ["scanner"], validated),
        metrics.gauge(
            "pqc_drift", "1 while a control chart is flagged", ["scanner", "check"], flags(db, sight)
        ),
    ]
    return Response(generate_latest(_Collected(families)), media_type=CONTENT_TYPE_LATEST)
