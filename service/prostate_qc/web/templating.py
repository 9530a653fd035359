"""Jinja, with everything escaped, and the wording that the templates share."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from prostate_qc.assess.advice import DEFAULT_REMEDIES
from prostate_qc.imaging.pictures import RESEARCH_USE, VALIDATION_WORDS, VERDICT_WORDS
from prostate_qc.imaging.sections import FULL_SCALE_MM, HEAT, SCALE_BAR_MM
from prostate_qc.results import Remedy
from prostate_qc.store.actions import WentOnReason
from prostate_qc.store.tokens import Caller
from prostate_qc.web.pages.status import advising, deciding, has_ended, status_of

WENT_ON_WORDS = {
    WentOnReason.LOOKS_DIAGNOSTIC: "Looks diagnostic",
    WentOnReason.RADIOLOGIST_DECIDED: "Radiologist decided",
    WentOnReason.PATIENT_UNABLE: "Patient unable",
    WentOnReason.REPEAT_WOULD_NOT_HELP: "Would not help",
    WentOnReason.NO_TIME: "No time",
}
REMEDY_WORDS = {
    Remedy.EMPTY_RECTUM: "Empty the rectum",
    Remedy.SWAP_PHASE: "Swap phase encoding",
    Remedy.RESHIM: "Re-shim",
    Remedy.MULTI_SHOT: "Multi-shot diffusion",
    Remedy.NON_EPI: "Non-EPI diffusion",
    Remedy.LOWER_FIELD: "A 1.5 T scanner",
}


def _person(name: str) -> str:
    """DICOM's family^given^middle as people write it."""
    family, _, rest = name.strip("=").partition("=")[0].partition("^")
    return ", ".join(filter(None, [family, " ".join(rest.replace("^", " ").split())])) or "No name"


def _ago(elapsed: timedelta) -> str:
    minutes = int(elapsed.total_seconds() // 60)
    if minutes < 1:
        return "just now"
    if minutes < 120:
        return f"{minutes} min ago"
    return f"{minutes // 60} h ago" if minutes < 48 * 60 else f"{minutes // 1440} days ago"


def _clock(moment: datetime | None, today: datetime | None = None) -> str:
    """A scanner's time as its console shows it, with the date unless that is `today`'s."""
    if moment is None:
        return "at an unknown time"
    return f"{moment:%H:%M}" if today and moment.date() == today.date() else f"{moment:%Y-%m-%d %H:%M}"


def _figure(value: float | None, unit: str = "", digits: int = 1) -> str:
    return "–" if value is None else f"{value:.{digits}f} {unit}".strip()


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(
    person=_person, ago=_ago, clock=_clock, figure=_figure, segment=lambda text: quote(text, safe="")
)
TEMPLATES.globals.update(
    advising=advising,
    deciding=deciding,
    has_ended=has_ended,
    status_of=status_of,
    RESEARCH_USE=RESEARCH_USE,
    VALIDATION_WORDS=VALIDATION_WORDS,
    VERDICT_WORDS=VERDICT_WORDS,
    WENT_ON_WORDS=WENT_ON_WORDS,
    REMEDY_WORDS=REMEDY_WORDS,
    DEFAULT_REMEDIES=DEFAULT_REMEDIES,
    FULL_SCALE_MM=FULL_SCALE_MM,
    SCALE_BAR_MM=SCALE_BAR_MM,
    HEAT_STOPS=[f"#{bytes(colour).hex()}" for colour in HEAT[::51]],
)


def render(request: Request, caller: Caller | None, template: str, **context: Any) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(template).render(request=request, caller=caller, **context))
