import numpy as np
import pytest

from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.measure.sampling import offsets_mm
from prostate_qc.measure.warp.local_warp import LocalWarp
from prostate_qc.measure.warp.registration_factor import slice_factor_mm

GRID = Grid.around(np.zeros(3), np.eye(3), np.ones(3), (20, 40, 40))
POINTS = offsets_mm(GRID).numpy()
BACKWARD = np.array([0.0, 1, 0])
DISC = np.hypot(POINTS[0, ..., 0], POINTS[0, ..., 1]) < 18


def figures(field):
    block = Volume(np.ones(GRID.shape, np.float32), GRID.affine)
    return LocalWarp.of(Volume(field, GRID.affine), block, BACKWARD)


def test_rigid_motion_is_bulk_shift_and_no_warp():
    result = figures(np.cross([0.03, -0.05, 0.08], POINTS) + np.array([3, 0, 4]))
    assert result.p95_mm < 1e-3
    assert result.shift_mm == pytest.approx([3, 0, 4], abs=1e-3)


def test_shear_along_the_phase_axis_is_distortion_even_under_rotation():
    shear = 0.2 * POINTS[..., :1] * BACKWARD
    assert figures(shear + np.cross([0, 0, 0.05], POINTS)).p95_mm == pytest.approx(0.2 * 18.55, abs=0.02)


def test_the_posterior_figure_sees_what_the_whole_gland_dilutes():
    corner = (POINTS[..., 1] > 14) & (POINTS[..., 0] > 12)
    result = figures(7 * corner[..., None] * BACKWARD)
    assert (result.p95_mm, result.posterior_p95_mm) == pytest.approx((0, 7), abs=1e-6)


def test_the_registration_factor_ignores_a_slices_rigid_motion():
    turn = np.array([[np.cos(0.3), -np.sin(0.3)], [np.sin(0.3), np.cos(0.3)]])
    plane = POINTS[0, ..., :2]
    assert slice_factor_mm(plane @ turn.T - plane + [4, -2], DISC, 1.0) < 1e-4


def test_the_registration_factor_of_a_stretched_disc_is_half_its_radius_times_the_strain():
    stretch = 0.1 * POINTS[0, ..., :2] * [0, 1]
    assert slice_factor_mm(stretch, DISC, 1.0) == pytest.approx(0.1 * 18 / 2, rel=0.01)
    assert slice_factor_mm(stretch, np.zeros_like(DISC), 1.0) is None
