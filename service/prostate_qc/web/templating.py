"""Jinja, with everything escaped, and the wording that the templates share."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from prostate_qc.assess.advice import DEFAULT_REMEDIES
from prostate_qc.assess.exam import fault_of
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.imaging import pictures
from prostate_qc.imaging.focus import leading_check
from prostate_qc.imaging.sections import FULL_SCALE_MM, HEAT
from prostate_qc.results import AssessmentDocument, CheckResult, CheckStatus, Remedy
from prostate_qc.store.access.tokens import Caller
from prostate_qc.store.actions import WentOnReason
from prostate_qc.web.pages import status

WENT_ON_WORDS = {
    WentOnReason.LOOKS_DIAGNOSTIC: "Looks diagnostic",
    WentOnReason.RADIOLOGIST_DECIDED: "Radiologist decided",
    WentOnReason.PATIENT_UNABLE: "Patient unable",
    WentOnReason.REPEAT_WOULD_NOT_HELP: "Would not help",
    WentOnReason.NO_TIME: "No time",
}
CHECK_WORDS = {
    CheckStatus.PASS: "Passed",
    CheckStatus.MARGINAL: "Marginal",
    CheckStatus.FAIL: "Failed",
    CheckStatus.NOT_JUDGED: "Not judged",
}
REMEDY_WORDS = {
    Remedy.EMPTY_RECTUM: "Empty the rectum",
    Remedy.SWAP_PHASE: "Swap phase encoding",
    Remedy.RESHIM: "Re-shim",
    Remedy.MULTI_SHOT: "Multi-shot diffusion",
    Remedy.NON_EPI: "Non-EPI diffusion",
    Remedy.LOWER_FIELD: "A 1.5 T scanner",
    Remedy.ANTISPASMODIC: "Ask about an antispasmodic",
}


def _person(name: str) -> str:
    """Write DICOM's family^given^middle as people do, in each of the scripts that it is given in."""
    spellings = []
    for index, group in enumerate(name.split("=")):
        family, _, rest = group.partition("^")
        parts = filter(None, [family.strip(), " ".join(rest.replace("^", " ").split())])
        spellings.append((" " if index else ", ").join(parts))  # ideographs and kana take no comma
    return " · ".join(dict.fromkeys(filter(None, spellings))) or "No name"


def _span(length: timedelta) -> str:
    minutes = int(length.total_seconds() // 60)
    return (
        f"{minutes} min"
        if minutes < 120
        else f"{minutes // 60} h"
        if minutes < 48 * 60
        else f"{length.days} days"
    )


def _ago(elapsed: timedelta) -> str:
    return "just now" if elapsed < timedelta(minutes=1) else f"{_span(elapsed)} ago"


def _clock(moment: datetime | None, today: datetime | None = None) -> str:
    """A scanner's time as its console shows it, with the date unless that is `today`'s."""
    if moment is None:
        return "at an unknown time"
    return f"{moment:%H:%M}" if today and moment.date() == today.date() else f"{moment:%Y-%m-%d %H:%M}"


def _figure(value: float | None, unit: str = "", digits: int = 1) -> str:
    return "–" if value is None else f"{value:.{digits}f} {unit}".strip()


def _limit_of(check: CheckResult) -> str:
    """Say on which side of its limit a check's value should be."""
    known = catalogue().get(check.code)
    return f"{'limit' if known is None else 'max' if known.worse_above else 'min'} {check.limit:g}"


def _other_figures(scan: AssessmentDocument) -> list[tuple[str, str | None]]:
    """List the warp's figures that are no check's value. A verdict of release 0.1.0 has no checks at all."""
    shifts, shown = scan.displacement, [check.value for check in scan.checks]
    figures = [
        ("Local warp", shifts.local_p95_mm, "mm"),
        ("Warp in the back third", shifts.posterior_p95_mm, "mm"),
        ("Shift of the whole gland", shifts.bulk_shift_mm, "mm"),
        ("Segmentation factor", scan.segmentation_factor, ""),
        ("Registration factor", scan.registration_factor_mm, "mm"),
        ("Rescan probability", scan.rescan_probability, ""),
    ]
    rest = [
        (name, _figure(value, unit, 1 if unit else 2))
        for name, value, unit in figures
        if value not in (None, *shown)
    ]
    return [*rest, ("Phase encoding", scan.phase_direction)]


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(
    person=_person,
    span=_span,
    ago=_ago,
    clock=_clock,
    figure=_figure,
    segment=lambda text: quote(text, safe=""),
)
TEMPLATES.globals.update(
    zip=zip,
    fault_of=fault_of,
    has_failed=status.has_failed,
    leading=status.leading,
    repeats_of=status.repeats_of,
    status_of=status.status_of,
    title_of=status.title_of,
    to_act_on=status.to_act_on,
    is_distortion_only=pictures.is_distortion_only,
    leading_check=leading_check,
    leading_figure=pictures.leading_figure,
    limit_of=_limit_of,
    other_figures=_other_figures,
    CHECK_WORDS=CHECK_WORDS,
    ONLY_DISTORTION=pictures.ONLY_DISTORTION,
    RESEARCH_USE=pictures.RESEARCH_USE,
    VALIDATION_WORDS=pictures.VALIDATION_WORDS,
    VERDICT_WORDS=pictures.VERDICT_WORDS,
    WENT_ON_WORDS=WENT_ON_WORDS,
    REMEDY_WORDS=REMEDY_WORDS,
    DEFAULT_REMEDIES=DEFAULT_REMEDIES,
    FULL_SCALE_MM=FULL_SCALE_MM,
    HEAT_STOPS=[f"#{bytes(colour).hex()}" for colour in HEAT[::51]],
)


def render(request: Request, caller: Caller | None, template: str, **context: Any) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(template).render(request=request, caller=caller, **context))
