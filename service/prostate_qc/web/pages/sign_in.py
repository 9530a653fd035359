"""Signing in: a token is exchanged for a cookie that the page's scripts cannot read."""

import re

from fastapi import APIRouter, Depends, Request, Response

from prostate_qc.store.access import audit, tokens
from prostate_qc.web.access import COOKIE, Technologist, refuse_cross_site, unauthorized
from prostate_qc.web.context import Ctx
from prostate_qc.web.fields import Body, Text
from prostate_qc.web.read_audit import Views
from prostate_qc.web.templating import render

OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")

router = APIRouter(include_in_schema=False)


class Credentials(Body):
    token: str
    wall_display: bool = False


@router.get("/sign-in")
def sign_in_page(request: Request, next: Text = "/", ended: bool = False) -> Response:
    back = next if OWN_PAGE.fullmatch(next) else "/"
    return render(request, None, "sign_in.html", next=back, has_ended=ended)


@router.get("/session", status_code=204)
def confirm_session(_: Technologist) -> None:
    """Every open page asks this now and then, so that it can clear itself when its session ends."""


@router.post("/session", status_code=204, dependencies=[Depends(refuse_cross_site)])
def sign_in(request: Request, response: Response, store: Ctx, views: Views, given: Credentials) -> None:
    with store.read() as session:
        caller = tokens.bearer_of(session, given.token.strip())
    if caller is None:
        views.note(request.client.host if request.client else "unknown", "failed_sign_in", [None])
        raise unauthorized("This token is unknown or has been revoked.")
    with store.write() as session:
        cookie = tokens.sign_in(session, caller, wall_display=given.wall_display)
    response.set_cookie(
        COOKIE,
        cookie,
        max_age=int(tokens.WALL_DISPLAY.total_seconds()) if given.wall_display else None,
        # Behind a proxy that adds TLS, only the browser's own Origin tells of it.
        secure=request.url.scheme == "https" or request.headers.get("Origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",
    )


@router.delete("/session", status_code=204)
def sign_out(request: Request, response: Response, caller: Technologist, store: Ctx) -> None:
    with store.write() as session:
        tokens.sign_out(session, request.cookies.get(COOKIE, ""))
        audit.record(session, caller.name, "signed_out")
    response.delete_cookie(COOKIE)
