import numpy as np
import pytest

from prostate_qc.measure.warp.contour_factor import scan_factor, slice_factor


def ellipse(wide_mm, deep_mm, centre_mm=(0.0, 0.0), pixel_mm=(1.5, 1.5)):
    x, y = (np.arange(-40, 40) * pixel - centre for pixel, centre in zip(pixel_mm, centre_mm, strict=True))
    return np.clip(0.5 + (1 - np.hypot(x / wide_mm, y[:, None] / deep_mm)) * wide_mm / 6, 0, 1)


@pytest.mark.parametrize(("radius", "growth"), [(20, 1), (20, 0.3), (12, 4), (35, -3)])
def test_concentric_circles_give_the_closed_form(radius, growth):
    factor = slice_factor(ellipse(radius, radius), ellipse(radius + growth, radius + growth), 1.5)
    assert factor == pytest.approx(abs(growth) * np.sqrt(360 / np.pi) / radius, rel=0.01)


def test_an_ellipse_against_a_circle_on_unequal_pixels():
    pixel, angle = (1.0, 1.6), np.radians(np.arange(360))
    radii = 1 / np.hypot(np.cos(angle) / 25, np.sin(angle) / 16)
    factor = slice_factor(ellipse(20, 20, pixel_mm=pixel), ellipse(25, 16, pixel_mm=pixel), pixel)
    assert factor == pytest.approx(np.sqrt(np.sum((radii - 20) ** 2) / (np.pi * 400)), rel=0.01)


def test_a_shift_and_a_stray_island_score_nothing():
    moved = np.maximum(ellipse(24, 18, (6.3, -4.1)), ellipse(4, 4, (-45, 40)))
    assert slice_factor(ellipse(24, 18), moved, 1.5) < 0.01


def test_a_crescent_and_a_gland_at_the_edge_score_high():
    whole = ellipse(20, 20)
    assert slice_factor(whole, np.minimum(whole, 1 - ellipse(18, 18, (0, 6))), 1.5) > 3
    assert slice_factor(whole, ellipse(20, 20, (58, 0)), 1.5) > 1


def test_a_slice_without_both_outlines_has_no_factor():
    assert slice_factor(ellipse(20, 20), np.zeros((80, 80)), 1.5) is None


def test_the_scan_drops_the_ends_of_the_gland():
    assert scan_factor([None, 9, 1, None, 3, 9, None], drop=1) == 2
    assert scan_factor([9, 2, 9], drop=2) == 2
    assert scan_factor([None], drop=1) is None
