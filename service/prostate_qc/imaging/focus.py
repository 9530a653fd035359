"""Where a verdict's fault is, and the panels that pass through that place."""

import numpy as np

from prostate_qc.imaging.gallery import Titled
from prostate_qc.imaging.panel import (
    PANEL_PX,
    Panel,
)
from prostate_qc.imaging.sections import (
    MARGIN_MM,
    WIDE_FIELD_MM,
    Numbering,
    Sections,
    across,
    axial,
    number_at,
)
from prostate_qc.results import Cause, CheckResult, CheckStatus, Recommendation, Verdict

OF_THE_WHOLE_GLAND = (Cause.COVERAGE, Cause.MOTION)  # no slice is worst, and they may lie across the slices


def leading_check(verdict: Verdict) -> CheckResult | None:
    """Find the check behind a verdict or, where all passed, one that has advice, such as that on gas."""
    faults = (each for each in verdict.checks if each.status in (CheckStatus.FAIL, CheckStatus.MARGINAL))
    advising = (each for each in verdict.checks if each.step and each.status is CheckStatus.PASS)
    return next(faults, None) or next(advising, None)


class Focus:
    """Where a verdict's fault is: on which `image`, and at which point. Without a `place`, the worst warp."""

    def __init__(self, sections: Sections, verdict: Verdict, check: CheckResult | None = None) -> None:
        gallery, check = sections.gallery, check or leading_check(verdict)
        self.place = check.place if check else None
        usual = gallery.high if verdict.recommendation is Recommendation.ACCEPT else gallery.low
        self.image = (gallery.named(self.place.image) if self.place else usual) or gallery.t2
        index = (
            sections.nearest(sections.centre_mm) if verdict.cause in OF_THE_WHOLE_GLAND else sections.worst
        )
        self.point_mm = np.array(self.place.point_mm) if self.place else sections.middle_mm(index)


class Views:
    """Makes panels that all pass through the focus, wide enough to hold it and the gland."""

    def __init__(self, sections: Sections, focus: Focus, numbering: Numbering | None) -> None:
        self.focus, self._sections, self._numbering = focus, sections, numbering
        self._axes = (focus.image if focus.place else sections.gallery.t2).volume.grid.axes
        self._offset_mm = self._axes.T @ (focus.point_mm - sections.centre_mm)
        self._middle_mm = sections.centre_mm + self._offset_mm[2] * self._axes[:, 2]
        self._field_mm = sections.close_field_mm
        if focus.place and focus.place.radius_mm is not None:
            reach_mm = np.abs(self._offset_mm[:2]).max() + 1.3 * focus.place.radius_mm
            self._field_mm = max(self._field_mm, 2 * float(reach_mm))
        elif focus.place and sections.gallery.pair:
            self._field_mm = max(self._field_mm, WIDE_FIELD_MM)
        self.grid = axial(self._middle_mm, self._axes, self._field_mm, PANEL_PX)

    def slice_of(self, image: Titled, field_mm: float | None = None, title: str | None = None) -> Panel:
        """Show an image's slice round the gland or, given `field_mm`, round the image's own centre."""
        grid = self.grid
        if field_mm:
            centre_mm = image.volume.grid.centre_mm
            height_mm = (self._middle_mm - centre_mm) @ self._axes[:, 2]
            grid = axial(centre_mm + height_mm * self._axes[:, 2], self._axes, field_mm, PANEL_PX)
        panel = Panel(self._sections, grid, image.volume, title or image.title)
        return panel.number(number_at(image, self._middle_mm, self._numbering))

    def side(self) -> Panel:
        """Cut across the slices, in the plane in which a stagger would show."""
        image, place, sections = self.focus.image, self.focus.place, self._sections
        is_patch = place is not None and place.radius_mm is not None
        is_coronal = place is not None and not is_patch and sections.is_jagged_sideways(image.volume)
        through_mm = sections.centre_mm + is_patch * self._offset_mm[0] * self._axes[:, 0]
        in_plane_mm = self._field_mm if is_patch else sections.close_field_mm
        field_mm = max(in_plane_mm, 2 * abs(float(self._offset_mm[2])) + MARGIN_MM)
        grid = across(through_mm, self._axes, field_mm, PANEL_PX, is_coronal=is_coronal)
        title = f"{image.title.partition(' by')[0]}, from the {'front' if is_coronal else 'side'}"
        return Panel(sections, grid, image.volume, title)

    def marked(self, panel: Panel) -> Panel:
        """Mark on a panel the patch or the slice that was found, if the check names one."""
        if (place := self.focus.place) is None:
            return panel
        point_mm = self.focus.point_mm
        return (
            panel.mark_slice(point_mm) if place.radius_mm is None else panel.ring(point_mm, place.radius_mm)
        )
