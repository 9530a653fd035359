"""The one picture of an assessment: T2, DWI and the warp on the worst slice. It names no patient."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.sections import FULL_SCALE_MM, HEAT, SCALE_BAR_MM, SIDE_PX, Pixels, Sections, png
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.results import DwiVerdict, Recommendation

VERDICT_WORDS = {
    Recommendation.ACCEPT: "Distortion acceptable",
    Recommendation.REVIEW: "Review",
    Recommendation.RESCAN: "Rescan",
    Recommendation.CANNOT_ASSESS: "Cannot assess",
}
RESEARCH_USE = "Research use only. Not a medical device. Only distortion is judged."
VALIDATION_WORDS = {True: "Scanner validated by this site", False: "Scanner not validated by this site"}

PANEL_PX = 400
GAP_PX = 8
HEADER_PX = 56
FOOTER_PX = 60
PAPER, INK, FAINT = "#0d1117", "#e8edf2", "#a3aebb"
T2_COLOUR, DWI_COLOUR = "#4fd8ff", "#ffd24a"


def trusted(maps: Maps | None, finding: DwiVerdict) -> Maps | None:
    """Maps are shown only where the finding stands by the warp that they hold."""
    return None if finding.displacement.local_p95_mm is None else maps


def overlay_png(
    pair: Pair, maps: Maps | None, finding: DwiVerdict, *, validated: bool | None = None
) -> bytes:
    return png(overlay(pair, maps, finding, validated=validated))


def overlay(
    pair: Pair, maps: Maps | None, finding: DwiVerdict, *, validated: bool | None = None
) -> Image.Image:
    """An RGB picture. Without `maps` it shows the middle slice bare; `validated` adds the site's word."""
    maps = trusted(maps, finding)
    panels = worst_slice(Sections(pair, maps))
    width = panels.width + 2 * GAP_PX
    picture = Image.new("RGB", (width, HEADER_PX + PANEL_PX + FOOTER_PX), PAPER)
    picture.paste(panels, (GAP_PX, HEADER_PX))

    draw = ImageDraw.Draw(picture)
    left, right, below = 2 * GAP_PX, width - 2 * GAP_PX, HEADER_PX + PANEL_PX
    if finding.recommendation is not None:
        draw.text((left, HEADER_PX / 2), VERDICT_WORDS[finding.recommendation], INK, _font(30), "lm")
    if (warp_mm := finding.displacement.local_p95_mm) is not None:
        draw.text((right, HEADER_PX / 2), f"Local warp {warp_mm:.1f} mm", INK, _font(24), "rm")
    if maps is not None:
        draw.text((left, below + 18), "Solid: gland on T2", T2_COLOUR, _font(16), "lm")
        draw.text((left + 170, below + 18), "Dashed: gland on DWI", DWI_COLOUR, _font(16), "lm")
        draw.text((right, below + 18), "Worst slice", FAINT, _font(16), "rm")
    draw.text((left, below + 42), RESEARCH_USE, FAINT, _font(16), "lm")
    if validated is not None:
        draw.text((right, below + 42), VALIDATION_WORDS[validated], FAINT, _font(16), "rm")
    return picture


def worst_slice(sections: Sections) -> Image.Image:
    """The panels alone, side by side."""
    pair, maps, worst = sections.pair, sections.maps, sections.worst
    t2 = _enlarged(sections.grey(pair.t2, worst)[0])
    dwi = _enlarged(sections.grey(pair.low, worst)[0])
    panels = {"T2": t2, f"DWI ({pair.images_used})": dwi}
    if maps is not None:
        warp = Image.alpha_composite(t2, _enlarged(sections.warp(maps, worst)[0]))
        _draw_colour_bar(warp)
        panels["Local warp (mm)"] = warp
        lines = _drawn_outlines(
            sections.outlines(maps.t2_gland, worst)[0], sections.outlines(maps.dwi_gland, worst)[0]
        )
        t2.alpha_composite(lines)
        dwi.alpha_composite(lines)
    return _side_by_side(sections, panels)


def grad_cam_slice(sections: Sections, cam: Volume) -> Image.Image:
    """Where the prototypical network looked, on the worst slice of the two images that it was given."""
    pair, worst = sections.pair, sections.worst
    heat = _enlarged(sections.heat(cam, worst)[0])
    panels = {
        title: Image.alpha_composite(_enlarged(sections.grey(volume, worst)[0]), heat)
        for title, volume in {"Grad-CAM on T2": pair.t2, f"On b={pair.high_b:g}": pair.high}.items()
    }
    return _side_by_side(sections, panels)


def _side_by_side(sections: Sections, panels: dict[str, Image.Image]) -> Image.Image:
    strip = Image.new("RGB", (len(panels) * (PANEL_PX + GAP_PX) - GAP_PX, PANEL_PX), PAPER)
    for column, (title, panel) in enumerate(panels.items()):
        _annotate(panel, title, sections.pixel_mm * SIDE_PX / PANEL_PX)
        strip.paste(panel, (column * (PANEL_PX + GAP_PX), 0))
    return strip


def _enlarged(section: Pixels) -> Image.Image:
    return Image.fromarray(section).resize((PANEL_PX, PANEL_PX), Image.Resampling.BICUBIC).convert("RGBA")


def _drawn_outlines(solid: list[Array], dashed: list[Array]) -> Image.Image:
    """Drawn at twice the size and reduced, since Pillow's lines have hard edges."""
    layer = Image.new("RGBA", (2 * PANEL_PX, 2 * PANEL_PX))
    draw = ImageDraw.Draw(layer)
    scale = 2 * PANEL_PX / SIDE_PX
    dashes = [line[start : start + 10] for line in dashed for start in range(0, len(line) - 1, 15)]
    for lines, colour, width in [
        (solid + dashes, "#000000a0", 9),
        (solid, T2_COLOUR, 5),
        (dashes, DWI_COLOUR, 5),
    ]:
        for line in lines:
            draw.line((scale * line).ravel().tolist(), colour, width, "curve")
    return layer.reduce(2)


def _annotate(panel: Image.Image, title: str, pixel_mm: float) -> None:
    draw = ImageDraw.Draw(panel)
    middle, edge = PANEL_PX / 2, PANEL_PX - 14
    _label(draw, (10, 16), title, "lm")
    for mark, at in {"A": (middle, 16), "P": (middle, edge), "R": (14, middle), "L": (edge, middle)}.items():
        _label(draw, at, mark, "mm")
    draw.rectangle((12, edge - 2, 12 + SCALE_BAR_MM / pixel_mm, edge + 2), INK, "black")
    _label(draw, (16, edge - 17), f"{SCALE_BAR_MM:g} mm", "lm")


def _draw_colour_bar(panel: Image.Image) -> None:
    width, left, top = 130, PANEL_PX - 156, PANEL_PX - 18
    panel.paste(Image.fromarray(np.tile(HEAT, (10, 1, 1))).resize((width, 10)), (left, top))
    draw = ImageDraw.Draw(panel)
    for share, text in {0: "0", 0.5: f"{FULL_SCALE_MM / 2:g}", 1: f"{FULL_SCALE_MM:g}+"}.items():
        _label(draw, (left + share * width, top - 13), text, "mm")


def _label(draw: ImageDraw.ImageDraw, at: tuple[float, float], text: str, anchor: str) -> None:
    left, top, right, bottom = draw.textbbox(at, text, _font(18), anchor)
    draw.rounded_rectangle((left - 4, top - 3, right + 4, bottom + 3), 3, PAPER)
    draw.text(at, text, INK, _font(18), anchor)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
