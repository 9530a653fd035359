"""Who is asking, and whether they may: by bearer token, or by the cookie of a signed-in browser."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from prostate_qc.store.access import tokens
from prostate_qc.store.access.tokens import Access, Caller
from prostate_qc.web.context import Ctx

COOKIE = "pqc_session"
PAGE_HEADER = "X-Requested-With"
OF_A_BROWSER = (PAGE_HEADER, "Sec-Fetch-Site")
SESSION_ENDED = "Your session has ended. Sign in again."
TOKEN_NEEDED = "This needs a valid token, sent as 'Authorization: Bearer …'."

_bearer = HTTPBearer(auto_error=False, description="A token from `prostate-qc tokens create`")
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


def refuse_cross_site(request: Request) -> None:
    """Refuse what another site made a browser send. It can send our cookie, but no header of its choice."""
    if (
        PAGE_HEADER not in request.headers
        or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
    ):
        raise HTTPException(403, "This request did not come from the service's own page.")


def unauthorized(detail: str) -> HTTPException:
    """Make the 401 that leads a browsing person to the sign-in page."""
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
            is_page = not bearer and (
                COOKIE in request.cookies or any(map(request.headers.get, OF_A_BROWSER))
            )
            raise unauthorized(SESSION_ENDED if is_page else TOKEN_NEEDED)
        if caller.in_browser and request.method not in ("GET", "HEAD"):
            refuse_cross_site(request)
        if not caller.is_at_least(role):
            raise HTTPException(403, f"This needs the role {role}; you have the role {caller.role}.")
        request.state.caller = caller
        return caller

    return admit


# The scopes put each route's role into the OpenAPI document.
Technologist = Annotated[Caller, Security(_at_least(Access.TECHNOLOGIST), scopes=[Access.TECHNOLOGIST])]
Reader = Annotated[Caller, Security(_at_least(Access.READER), scopes=[Access.READER])]
Administrator = Annotated[Caller, Security(_at_least(Access.ADMINISTRATOR), scopes=[Access.ADMINISTRATOR])]
