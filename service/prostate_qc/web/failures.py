"""Every failure as `{"detail": "…"}`, or as a page where a person is browsing."""

import logging
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy import exc
from starlette.exceptions import HTTPException

from prostate_qc.errors import ProstateQCError
from prostate_qc.web.templating import render

log = logging.getLogger(__name__)


def handle_failures(app: FastAPI) -> None:
    """Give each kind of error its status. A page without a session leads to the sign-in page."""

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        if error.status_code == 401 and _is_browsing(request):
            back = f"{request.url.path}?{request.url.query}".removesuffix("?")
            return RedirectResponse(f"/sign-in?{urlencode({'next': back})}", 303)
        response = _answer(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        """The input itself is not echoed: it may be a secret, or text that cannot be encoded."""
        faults = [
            ".".join(map(str, fault["loc"][1:] or fault["loc"])) + f": {fault['msg']}"
            for fault in error.errors()[:5]
        ]
        detail = "; ".join(faults).replace("Value error, ", "")
        return _answer(request, 422, detail.encode(errors="replace").decode())

    @app.exception_handler(ProstateQCError)
    async def impossible(request: Request, error: ProstateQCError) -> Response:
        return _answer(request, 422, str(error))

    @app.exception_handler(exc.OperationalError)
    @app.exception_handler(exc.TimeoutError)
    async def database_away(request: Request, error: exc.SQLAlchemyError) -> Response:
        log.warning("The database did not answer: %s", type(error).__name__)
        return _answer(request, 503, "The database is not answering. Try again shortly.")


def _is_browsing(request: Request) -> bool:
    return "text/html" in request.headers.get("Accept", "") and not request.url.path.startswith("/api/")


def _answer(request: Request, status: int, detail: str) -> Response:
    if not _is_browsing(request):
        return JSONResponse({"detail": detail}, status)
    page = render(request, getattr(request.state, "caller", None), "failure.html", detail=detail)
    page.status_code = status
    return page
