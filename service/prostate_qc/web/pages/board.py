"""The live board: an empty page, and the long poll that fills it."""

from datetime import timedelta

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from prostate_qc.store import scanners
from prostate_qc.store.access import senders
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.scanners import ScannerProfile
from prostate_qc.store.upkeep.readiness import readiness
from prostate_qc.web.access import Technologist
from prostate_qc.web.changes import Watcher
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Text
from prostate_qc.web.pages.live import when_changed
from prostate_qc.web.pages.panel import panel_of
from prostate_qc.web.read_audit import Views
from prostate_qc.web.templating import TEMPLATES, render

REFUSALS_STAY = timedelta(hours=12)

router = APIRouter(include_in_schema=False)


@router.get("/")
def board_page(request: Request, caller: Technologist, store: Ctx, db: Db, scanner: Text = "") -> Response:
    """The page of an unknown scanner says so, and becomes its board if it ever sends."""
    page = render(request, caller, "board.html", scanner=scanner)
    if scanner and scanner not in known_scanners(store, db):
        page.status_code = 404
    return page


@router.get("/board")
async def live_board(
    caller: Technologist, store: Ctx, views: Views, changes: Watcher, scanner: Text = "", seen: Text = ""
) -> Response:
    """The board's content, as soon as it differs from the version `seen`."""

    def draw() -> str:
        at, wait = now().astimezone(), timedelta(seconds=store.settings.wait_s)
        with store.read() as session:
            known = known_scanners(store, session)
            shown = [profile for name, profile in known.items() if scanner in ("", name)]
            panels = [panel_of(session, profile, at, wait) for profile in shown]
            refusals = senders.refusals(session, at - REFUSALS_STAY)
        exams = [exam for panel in panels for exam in (panel.current, *panel.earlier) if exam]
        views.note(caller.name, "listed", [exam.study.study_instance_uid for exam in exams])
        return TEMPLATES.get_template("board_live.html").render(
            caller=caller,
            asked_for=scanner,
            known=known,
            panels=panels,
            refusals=refusals,
            missing=[part for part, ready in readiness(store).items() if not ready],
            now=at,
            settings=store.settings,
        )

    return await when_changed(changes, draw, seen)


def known_scanners(store: Store, session: Session) -> dict[str, ScannerProfile]:
    """List by name the scanners that have sent, and those that the site has set up."""
    known = {name: ScannerProfile(name=name) for name in store.settings.scanners}
    return dict(sorted((known | {each.name: each for each in scanners.profiles(session)}).items()))
