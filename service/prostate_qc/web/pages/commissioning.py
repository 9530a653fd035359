"""The physicist's pages: the scanners, and each one's commissioning report."""

from dataclasses import dataclass

from fastapi import APIRouter, HTTPException, Request, Response

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.imaging import pictures
from prostate_qc.imaging.gallery import Gallery
from prostate_qc.imaging.sections import png
from prostate_qc.plan.protocol_change import described
from prostate_qc.results import Bounds, Limits
from prostate_qc.site.commissioning import drift
from prostate_qc.site.commissioning.drift import ControlChart
from prostate_qc.site.commissioning.statistics import Share
from prostate_qc.site.commissioning.titles import title_of
from prostate_qc.store import scanners
from prostate_qc.store.blinding import Sight
from prostate_qc.store.scanners import OwnLimits
from prostate_qc.web.access import Administrator
from prostate_qc.web.api.scanners import Reported
from prostate_qc.web.context import Ctx, Db
from prostate_qc.web.fields import Text
from prostate_qc.web.lookup import find_assessment
from prostate_qc.web.read_audit import Views
from prostate_qc.web.templating import TEMPLATES, render

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class LimitFields:
    """One row of the form for limits: a check's bounds under the settings, and the scanner's own."""

    code: str
    label: str
    site: Bounds
    own: Bounds


@dataclass(frozen=True)
class Plot:
    """A control chart's values, and its baseline's three percentiles, from 0 at the top to 100."""

    points: list[tuple[float, float, bool]]
    baseline: list[float]
    low: float
    high: float


@router.get("/commissioning")
def scanners_page(request: Request, caller: Administrator, db: Db) -> Response:
    flagged = [key for key, stands in drift.flags(db, Sight.of_totals(db, caller)).items() if stands]
    profiles = scanners.profiles(db)
    drifting = {
        each.name: [title_of(code) for name, code in flagged if name == each.name] for each in profiles
    }
    return render(request, caller, "commissioning.html", scanners=profiles, drifting=drifting)


@router.get("/commissioning/{name:path}")
def report_page(request: Request, caller: Administrator, store: Ctx, report: Reported) -> Response:
    own = report.scanner.limits or OwnLimits()
    return render(
        request,
        caller,
        "commissioning/report.html",
        report=report,
        is_kept="validation" in request.query_params,
        site_limits=store.settings.limits,
        own_limits=own,
        limit_fields=_limit_fields(store.settings.limits, own),
        plot_of=_plot,
    )


@router.get("/disagreements/{assessment_id}.png")
def disagreement_picture(
    caller: Administrator, store: Ctx, db: Db, views: Views, assessment_id: Text
) -> Response:
    """The report shows an administrator what was found, also in shadow mode."""
    assessment = find_assessment(db, assessment_id)
    if (pair := store.files.pair(assessment)) is None or assessment.verdict is None:
        raise HTTPException(404, "This assessment has no images to show.")
    views.note(caller.name, "viewed_images", [assessment.study.study_uid])
    gallery = Gallery.of_pair(pair, store.files.maps(assessment), assessment.verdict)
    return Response(
        png(pictures.side_by_side(pictures.panels(gallery, assessment.verdict))), media_type="image/png"
    )


def _limit_fields(site: Limits, own: OwnLimits) -> list[LimitFields]:
    """List the checks that take limits of their own, rather than following those of the warp."""
    trial = Bounds(marginal=-1, fail=-1)
    return [
        LimitFields(
            code,
            title_of(code) + (f" ({check.unit})" if check.unit else ""),
            check.bounds_under(site),
            own.checks.get(code, Bounds()),
        )
        for code, check in catalogue().items()
        if check.bounds_under(Limits(checks={code: trial})) == trial and check.bounds_under(site) != Bounds()
    ]


def _plot(chart: ControlChart) -> Plot:
    low, high = min(*chart.values, *chart.baseline), max(*chart.values, *chart.baseline)

    def height(value: float) -> float:
        return round(100 * (high - value) / (high - low), 1) if high > low else 50

    points = [
        (round(100 * (at + 0.5) / len(chart.values), 1), height(value), flag)
        for at, (value, flag) in enumerate(zip(chart.values, chart.flags, strict=True))
    ]
    return Plot(points, [height(value) for value in chart.baseline], low, high)


def _share(share: Share) -> str:
    """Word a share with its interval, as in '87 % (68–95)'."""
    if share.value is None or share.low is None or share.high is None:
        return "–"
    return f"{100 * share.value:.0f}\N{NO-BREAK SPACE}% ({100 * share.low:.0f}–{100 * share.high:.0f})"


def _plain(value: float | None) -> str:
    """Round to three significant digits, with no exponent for large numbers."""
    return "–" if value is None else f"{float(f'{round(value, 4):.3g}') + 0:g}"


TEMPLATES.filters.update(share=_share, plain=_plain, protocol=described)
