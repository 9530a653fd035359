"""Who is asking, and whether they may: by bearer token, or by the cookie of a signed-in browser."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from prostate_qc.store import tokens
from prostate_qc.store.tokens import Access, Caller
from prostate_qc.web.context import Ctx

COOKIE = "pqc_session"
PAGE_HEADER = "X-Requested-With"

_bearer = HTTPBearer(auto_error=False, description="A token from `prostate-qc tokens create`")
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


def refuse_cross_site(request: Request) -> None:
    """Another site can make a browser send our cookie, but not a header of its choice: we grant no CORS."""
    if (
        PAGE_HEADER not in request.headers
        or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
    ):
        raise HTTPException(403, "This request did not come from the service's own page.")


def unauthorized(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _at_least(role: Access) -> Callable[..., Caller]:
    def admit(request: Request, store: Ctx, bearer: Bearer) -> Caller:
        with store.read() as session:
            if bearer:
                caller = tokens.bearer_of(session, bearer.credentials)
            else:
                cookie = request.cookies.get(COOKIE)
                caller = tokens.signed_in_with(session, cookie) if cookie else None
        if caller is None:
            raise unauthorized("This needs a valid token, sent as 'Authorization: Bearer …'.")
        if caller.in_browser and request.method not in ("GET", "HEAD"):
            refuse_cross_site(request)
        if not caller.is_at_least(role):
            raise HTTPException(403, f"This needs the role {role}; you have the role {caller.role}.")
        request.state.caller = caller
        return caller

    return admit


Technologist = Annotated[Caller, Depends(_at_least(Access.TECHNOLOGIST))]
Reader = Annotated[Caller, Depends(_at_least(Access.READER))]
Administrator = Annotated[Caller, Depends(_at_least(Access.ADMINISTRATOR))]
