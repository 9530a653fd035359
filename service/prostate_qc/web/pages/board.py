"""The live board: an empty page, and the long poll that fills it."""

import asyncio
from datetime import timedelta, timezone
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from prostate_qc.store import scanners
from prostate_qc.store.columns import now
from prostate_qc.store.files import digest
from prostate_qc.store.heartbeats import readiness
from prostate_qc.web.access import Technologist
from prostate_qc.web.changes import Watcher
from prostate_qc.web.context import Ctx
from prostate_qc.web.fields import Text
from prostate_qc.web.pages.panel import panel_of
from prostate_qc.web.read_audit import Views
from prostate_qc.web.templating import TEMPLATES, render

HOLD_S = 4.0  # board.js takes a longer silence for an unreachable service
REFUSALS_STAY = timedelta(hours=12)

router = APIRouter(include_in_schema=False)


@router.get("/")
def board_page(request: Request, caller: Technologist, scanner: Text = "") -> Response:
    return render(request, caller, "board.html", scanner=scanner)


@router.get("/board")
async def live_board(
    caller: Technologist,
    store: Ctx,
    views: Views,
    changes: Watcher,
    utc_offset_min: Annotated[int, Query(ge=-840, le=840)],
    scanner: Text = "",
    seen: Text = "",
) -> Response:
    """The board's content as soon as its version differs from `seen`; 204 if it has not in `HOLD_S`."""

    def draw() -> str:
        room_now = now().astimezone(timezone(timedelta(minutes=utc_offset_min)))
        with store.read() as session:
            shown = [scanners.profile(session, scanner)] if scanner else scanners.profiles(session)
            panels = [panel_of(session, profile, room_now) for profile in shown]
            refusals = scanners.refusals(session, room_now - REFUSALS_STAY)
        exams = [exam for panel in panels for exam in (panel.current, *panel.earlier) if exam]
        views.note(caller.name, "listed", [exam.study.study_instance_uid for exam in exams])
        return TEMPLATES.get_template("board_live.html").render(
            panels=panels,
            refusals=refusals,
            missing=[part for part, ready in readiness(store).items() if not ready],
            now=room_now,
            settings=store.settings,
        )

    deadline = asyncio.get_running_loop().time() + HOLD_S
    with changes.watch() as watch:
        while (version := digest(html := await run_in_threadpool(draw))) == seen:
            if not await watch.changed(deadline):
                return Response(status_code=204)
    return HTMLResponse(html, headers={"Board-Version": version})
