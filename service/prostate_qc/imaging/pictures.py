"""The one picture of a verdict: the image and the slice where its fault is, marked. It names no patient."""

import re
import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from prostate_qc.imaging.focus import OF_THE_WHOLE_GLAND, Focus, Views, leading_check
from prostate_qc.imaging.gallery import Gallery
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.panel import (
    DWI_COLOUR,
    FAINT,
    INK,
    MARK_COLOUR,
    PANEL_PX,
    PAPER,
    T2_COLOUR,
    Panel,
    font,
)
from prostate_qc.imaging.sections import (
    Numbering,
    Sections,
    png,
)
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.results import CheckResult, CheckStatus, DwiVerdict, Recommendation, Verdict

VERDICT_WORDS = {
    Recommendation.ACCEPT: "Images acceptable",
    Recommendation.REVIEW: "Review",
    Recommendation.RESCAN: "Rescan",
    Recommendation.CANNOT_ASSESS: "Cannot assess",
}
RESEARCH_USE = "Research use only. Not a medical device."
ONLY_DISTORTION = "Only distortion was judged."
VALIDATION_WORDS = {True: "Scanner validated by this site", False: "Scanner not validated by this site"}

GAP_PX = 8
HEADER_PX = 88
FOOTER_PX = 60
SHIFT_SHOWN_MM = 3.0  # a shorter arrow would be all head
_IN_THE_FONT = str.maketrans("–×²³µ", "-x23u")  # Pillow's own font has little more than ASCII


def is_distortion_only(verdict: Verdict) -> bool:
    """Tell whether a DWI was measured for its warp alone, as release 0.1.0 did."""
    return isinstance(verdict, DwiVerdict) and verdict.judged == "distortion" and bool(verdict.images_used)


def verdict_words(verdict: Verdict) -> str:
    """Give the headline of a scan's verdict. Its `accept` claims no more than was judged."""
    if verdict.recommendation is Recommendation.ACCEPT and not isinstance(verdict, DwiVerdict):
        return "T2 acceptable"
    if verdict.recommendation is Recommendation.ACCEPT and is_distortion_only(verdict):
        return "Distortion acceptable"
    return VERDICT_WORDS[verdict.recommendation] if verdict.recommendation else ""


def leading_figure(verdict: Verdict) -> CheckResult | None:
    """Find the figure to show beside a verdict: that of its leading check, else the warp."""
    if (check := leading_check(verdict)) or not isinstance(verdict, DwiVerdict):
        return check
    if (warp_mm := verdict.displacement.local_p95_mm) is None:
        return None
    return CheckResult(
        code="warp", label="Local warp", status=CheckStatus.PASS, value=warp_mm, unit="mm", text=""
    )


def overlay_png(
    pair: Pair,
    maps: Maps | None,
    verdict: DwiVerdict,
    *,
    validated: bool | None = None,
    numbering: Numbering | None = None,
) -> bytes:
    """Draw the picture of a DWI's verdict as a PNG. `validated` adds the site's word."""
    return png(overlay(Gallery.of_pair(pair, maps, verdict), verdict, validated, numbering))


def t2_overlay_png(
    t2: Volume,
    gland: Volume | None,
    verdict: Verdict,
    *,
    validated: bool | None = None,
    numbering: Numbering | None = None,
) -> bytes:
    """Draw the picture of a T2's verdict as a PNG. `validated` adds the site's word."""
    return png(overlay(Gallery.of_t2(t2, gland), verdict, validated, numbering))


def overlay(
    gallery: Gallery, verdict: Verdict, validated: bool | None = None, numbering: Numbering | None = None
) -> Image.Image:
    """Draw the panels in RGB, under the verdict, its reason and the figure behind it."""
    strip = side_by_side(panels(gallery, verdict, numbering))
    width = strip.width + 2 * GAP_PX
    picture = Image.new("RGB", (width, HEADER_PX + PANEL_PX + FOOTER_PX), PAPER)
    picture.paste(strip, (GAP_PX, HEADER_PX))

    draw = ImageDraw.Draw(picture)
    left, right, below = 2 * GAP_PX, width - 2 * GAP_PX, HEADER_PX + PANEL_PX
    draw.text((left, 28), verdict_words(verdict), INK, font(30), "lm")
    check = leading_check(verdict)
    if reason := check.text if check else verdict.reasons[0].text if verdict.reasons else "":
        line = textwrap.shorten(reason, width // 9, placeholder="...").translate(_IN_THE_FONT)
        draw.text((left, 65), line, INK, font(18), "lm")
    if figure := leading_figure(verdict):
        is_over = figure.limit is not None and figure.status is not CheckStatus.PASS
        limit = f" (limit {f'{figure.limit:g} {figure.unit}'.strip()})" if is_over else ""
        draw.text(
            (right, 28),
            f"{figure.label}: {figure.figure}{limit}".translate(_IN_THE_FONT),
            INK,
            font(24),
            "rm",
        )
    x: float = left
    for text, colour, is_drawn in [
        ("Solid: gland on T2", T2_COLOUR, gallery.gland),
        ("Dashed: gland on DWI", DWI_COLOUR, gallery.maps),
        ("Pink: what was found", MARK_COLOUR, (check and check.place) or _shift(gallery, verdict)),
    ]:
        if is_drawn:
            draw.text((x, below + 18), text, colour, font(16), "lm")
            x += draw.textlength(text, font(16)) + 32
    caveat = f"{RESEARCH_USE} {ONLY_DISTORTION * is_distortion_only(verdict)}"
    draw.text((left, below + 42), caveat, FAINT, font(16), "lm")
    if validated is not None:
        draw.text((right, below + 42), VALIDATION_WORDS[validated], FAINT, font(16), "rm")
    return picture


def panels(gallery: Gallery, verdict: Verdict, numbering: Numbering | None = None) -> list[Panel]:
    """Choose the panels: three for a T2, and for a DWI the T2, the image at fault, the ADC and one more.

    That is the image which the fault was measured against, the map of the warp, or a cut across the slices.
    """
    sections = Sections(gallery)
    views = Views(sections, Focus(sections, verdict), numbering)
    place, image, gland, maps = views.focus.place, views.focus.image, gallery.gland, gallery.maps
    if gallery.pair is None:
        whole = views.slice_of(image, float(image.volume.grid.extent_mm[:2].max()), "T2, whole slice")
        return [views.marked(views.slice_of(image)), whole.outline(gland), views.marked(views.side())]

    moved = maps.dwi_gland if maps else None
    t2 = views.slice_of(gallery.t2).outline(gland, None if place else moved)
    faulty = views.marked(views.slice_of(image).outline(None if place and moved else gland, moved))
    others = [each for each in (gallery.adc, gallery.high, gallery.low) if each and each is not image]
    chosen = [t2, faulty, *map(views.slice_of, others[:1])]
    is_across = (
        place and (place.radius_mm is None or image is not gallery.low)
    ) or verdict.cause in OF_THE_WHOLE_GLAND
    named = re.findall(r"b=\d+", check.text) if place and (check := leading_check(verdict)) else []
    if compared := [gallery.sent[name] for name in named if name in gallery.sent and name != image.name]:
        chosen.append(views.slice_of(compared[-1]).outline(None, moved))
    elif maps and not is_across:
        warp = Panel(sections, views.grid, gallery.t2.volume, "Local warp (mm)")
        chosen.append(warp.tint(sections.warp(maps, views.grid)).colour_bar())
    else:
        chosen.append(views.marked(views.side().outline(gland, None if place else moved)))
    if not place and (shift := _shift(gallery, verdict)):
        for panel in [faulty, chosen[-1]] if is_across else [faulty]:
            panel.arrow(*shift)
    return chosen


def grad_cam_panels(gallery: Gallery, cam: Volume) -> list[Panel]:
    """Show where the prototypical network looked, on the worst slice of the T2 and of the high b-value."""
    sections = Sections(gallery)
    views = Views(sections, Focus(sections, Verdict()), None)
    heat = sections.heat(cam, views.grid)
    shown = {"Grad-CAM on T2": gallery.t2} | ({gallery.high.title: gallery.high} if gallery.high else {})
    return [views.slice_of(image, title=title).tint(heat) for title, image in shown.items()]


def side_by_side(chosen: Sequence[Panel], columns: int | None = None) -> Image.Image:
    """Lay panels out in one row, or in rows of `columns`."""
    columns, pitch = min(columns or len(chosen), len(chosen)), PANEL_PX + GAP_PX
    rows = -(-len(chosen) // columns)
    sheet = Image.new("RGB", (columns * pitch - GAP_PX, rows * pitch - GAP_PX), PAPER)
    for index, panel in enumerate(chosen):
        sheet.paste(panel.drawn(), (index % columns * pitch, index // columns * pitch))
    return sheet


def _shift(gallery: Gallery, verdict: Verdict) -> tuple[Array, Array] | None:
    """Find the gland's centre on the T2 and on the DWI, if the whole gland has moved enough to show."""
    shift_mm = verdict.displacement.bulk_shift_mm if isinstance(verdict, DwiVerdict) else None
    if (
        gallery.maps is None
        or verdict.recommendation is Recommendation.ACCEPT
        or (shift_mm or 0) < SHIFT_SHOWN_MM
    ):
        return None
    start, end = (
        gland.grid.to_patient(np.argwhere(gland.voxels >= gland.voxels.max() / 2).mean(axis=0)[::-1])
        for gland in (gallery.maps.t2_gland, gallery.maps.dwi_gland)
    )
    return start, end
