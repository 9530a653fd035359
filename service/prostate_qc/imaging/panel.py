"""One square of a picture: a section, with its outlines, marks and labels drawn on it."""

from functools import cache
from typing import Self

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from prostate_qc.imaging.sections import FULL_SCALE_MM, HEAT, SCALE_BAR_MM, Pixels, Sections, to_pixel
from prostate_qc.imaging.volume import Array, Grid, Volume

PANEL_PX = 400
PAPER, INK, FAINT = "#0d1117", "#e8edf2", "#a3aebb"
T2_COLOUR, DWI_COLOUR, MARK_COLOUR = "#4fd8ff", "#ffd24a", "#ff6fb5"
SMALLEST_RING_MM = 7.0  # a smaller one would cover what it marks
_FINE = 2  # lines are drawn at this multiple of the size and reduced, since Pillow's have hard edges
_EDGE_PX = 16


class Panel:
    """A volume on a `grid` from `axial` or `across`. Each method adds something to it."""

    def __init__(self, sections: Sections, grid: Grid, volume: Volume, title: str) -> None:
        self._sections, self._grid, self._title = sections, grid, title
        self._pixel_mm = float(grid.spacing_mm[0])
        self._image = Image.fromarray(sections.grey(volume, grid)[0]).convert("RGBA")
        self._lines: list[tuple[Array, str]] = []
        self._labels: list[tuple[tuple[float, float], str, str]] = []

    def tint(self, colours: Pixels) -> Self:
        """Lay an RGBA section over the image."""
        self._image.alpha_composite(Image.fromarray(colours[0]))
        return self

    def colour_bar(self) -> Self:
        """Add the scale of the warp's colours."""
        width, left, top = 130, PANEL_PX - 156, PANEL_PX - 18
        self._image.paste(Image.fromarray(np.tile(HEAT, (10, 1, 1))).resize((width, 10)), (left, top))
        for share, text in {0: "0", 0.5: f"{FULL_SCALE_MM / 2:g}", 1: f"{FULL_SCALE_MM:g}+"}.items():
            self._labels.append(((left + share * width, top - 15), text, "mm"))
        return self

    def outline(self, on_t2: Volume | None, on_dwi: Volume | None = None) -> Self:
        """Outline the gland: solid as the T2 shows it, and dashed as the DWI does."""
        self._lines += [(line, T2_COLOUR) for line in self._sections.outlines(on_t2, self._grid)[0]]
        for line in self._sections.outlines(on_dwi, self._grid)[0]:
            self._lines += [(line[at : at + 14], DWI_COLOUR) for at in range(0, len(line) - 1, 23)]
        return self

    def ring(self, point_mm: Array, radius_mm: float) -> Self:
        """Ring a patch."""
        turn = np.linspace(0, 2 * np.pi, 73)
        radius = ring_mm(radius_mm) / self._pixel_mm
        circle = to_pixel(self._grid, point_mm) + radius * np.stack([np.cos(turn), np.sin(turn)], axis=-1)
        self._lines.append((circle, MARK_COLOUR))
        return self

    def mark_slice(self, point_mm: Array) -> Self:
        """Mark the whole slice through a point: with a frame or, in a cut across it, with two pointers."""
        near, far = 2, PANEL_PX - 2
        if self._grid.shape[0] > 1:
            y = float(np.clip(to_pixel(self._grid, point_mm)[1], near, far))
            for start, tip in [(30, 66), (PANEL_PX - 30, PANEL_PX - 66)]:
                self._arrow(np.array([start, y]), np.array([tip, y]))
        else:
            frame = [(near, near), (far, near), (far, far), (near, far), (near, near)]
            self._lines.append((np.array(frame, float), MARK_COLOUR))
        return self

    def arrow(self, from_mm: Array, to_mm: Array) -> Self:
        """Draw a movement, as much of it as lies in this plane."""
        self._arrow(to_pixel(self._grid, from_mm), to_pixel(self._grid, to_mm))
        return self

    def number(self, number: int | None) -> Self:
        """Say what the console calls this slice, if that is known."""
        if number is not None:
            self._labels.append(((PANEL_PX - 10, PANEL_PX - _EDGE_PX), f"Image {number}", "rm"))
        return self

    def drawn(self) -> Image.Image:
        """Finish the panel with its title, its directions and a scale bar."""
        image = Image.alpha_composite(self._image, self._drawn_lines()) if self._lines else self._image
        draw = ImageDraw.Draw(image)
        middle, far = PANEL_PX / 2, PANEL_PX - _EDGE_PX
        left, right, below = ("RLP", "RLF", "APF")[self._grid.shape.index(1)]
        draw.rectangle((12, far, 12 + SCALE_BAR_MM / self._pixel_mm, far + 4), INK, "black")
        for at, text, anchor in [
            ((12, _EDGE_PX + 4), self._title, "lm"),
            ((_EDGE_PX, middle), left, "mm"),
            ((far, middle), right, "mm"),
            ((middle, far), below, "mm"),
            ((16, far - 15), f"{SCALE_BAR_MM:g} mm", "lm"),
            *self._labels,
        ]:
            face = font(22 if text is self._title else 17)
            draw.rounded_rectangle(
                np.add(draw.textbbox(at, text, face, anchor), (-4, -3, 4, 3)).tolist(), 3, PAPER
            )
            draw.text(at, text, INK, face, anchor)
        return image

    def _arrow(self, start: Array, tip: Array) -> None:
        if (length := float(np.linalg.norm(tip - start))) > 8:
            back = 11 * (start - tip) / length
            aside = 0.6 * np.array([back[1], -back[0]])
            head = np.array([tip + back + aside, tip, tip + back - aside])
            self._lines += [(np.array([start, tip]), MARK_COLOUR), (head, MARK_COLOUR)]

    def _drawn_lines(self) -> Image.Image:
        layer = Image.new("RGBA", (_FINE * PANEL_PX, _FINE * PANEL_PX))
        draw = ImageDraw.Draw(layer)
        for is_shadow in (True, False):
            for line, colour in self._lines:
                width = (7 if colour == MARK_COLOUR else 4) + 4 * is_shadow
                draw.line((_FINE * line).ravel().tolist(), "#000000a0" if is_shadow else colour, width)
        return layer.reduce(_FINE)


def ring_mm(radius_mm: float) -> float:
    """Give the radius of a ring that clears a patch, so that the patch's edge can be seen."""
    return 1.15 * max(radius_mm, SMALLEST_RING_MM)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Load the font that comes with Pillow."""
    return ImageFont.load_default(size)
