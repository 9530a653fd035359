import numpy as np
import pytest

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.pair import prepare_pair
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.measure.warp.cause import likely_cause

GRID = Grid.around(np.zeros(3), np.eye(3), np.full(3, 3.0), (20, 30, 50))
POINTS = GRID.points_mm()
X, Y, Z = np.moveaxis(POINTS, -1, 0)


def volume(values):
    return Volume(np.asarray(values, np.float32), GRID.affine)


def dipole(*centre_mm):
    offset = POINTS - centre_mm
    squared = (offset**2).sum(-1) + 100
    return 1e5 * (3 * offset[..., 2] ** 2 / squared - 1) / squared**1.5


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (dipole(3, 33, 0), "rectal_gas"),
        (dipole(-70, -5, 10), "implant"),
        (dipole(70, -5, 10) + dipole(-70, -5, 10), "implant"),
        (dipole(0, -33, 0), "unclear"),
        (X + 0.5 * Y, "unclear"),
        (np.exp(-((X - 8) ** 2 + Y**2 + Z**2) / 200), "unclear"),
        (np.sin(Y / 9), "unclear"),
        (0 * X, "unclear"),
    ],
)
def test_a_cause_is_named_only_for_a_field_of_its_shape(field, cause):
    gland = volume(np.linalg.norm(POINTS / [25, 20, 20], axis=-1) < 1)
    even = volume(np.ones(GRID.shape))
    assert likely_cause(volume(field), gland, prepare_pair(even, Diffusion({0: even}))) == cause
