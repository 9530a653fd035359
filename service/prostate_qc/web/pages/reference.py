"""The API's reference: Swagger UI on our OpenAPI document, with no file from the internet."""

from fastapi import APIRouter, Request, Response

from prostate_qc.web.access import Technologist
from prostate_qc.web.templating import render

router = APIRouter(include_in_schema=False)


@router.get("/docs")
def reference_page(request: Request, caller: Technologist) -> Response:
    return render(request, caller, "reference.html")
