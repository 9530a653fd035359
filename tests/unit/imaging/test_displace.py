import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prostate_qc.imaging.displace import carry, displace

X = np.broadcast_to(np.arange(64, dtype=np.float32), (2, 3, 64))
BAR = ((X >= 24) & (X < 40)).astype(np.float32)


@pytest.mark.parametrize("voxels", [-5, 3])
def test_a_whole_voxel_shift_moves_the_image_unchanged(voxels):
    assert displace(BAR, np.full_like(X, voxels), 0) == pytest.approx(np.roll(BAR, voxels, -1), abs=1e-5)


@pytest.mark.parametrize("slope", [-0.5, 0.5, 1.0])
def test_a_gradient_scales_length_and_divides_brightness(slope):
    warped = displace(BAR, slope * (X - 31.5), 0)[0, 0]
    assert warped[31] == pytest.approx(1 / (1 + slope), abs=1e-4)
    assert (warped > 1e-3).sum() == 16 * (1 + slope)


@pytest.mark.parametrize("slope", [-0.5, 1.0])
def test_carried_values_move_and_keep_their_level(slope):
    carried = carry(BAR, slope * (X - 31.5), 0)[0, 0]
    assert carried.max() == pytest.approx(1, abs=1e-4)
    assert (carried > 0.5).sum() == 16 * (1 + slope)


def test_a_fold_mirrors_the_tissue():
    ramp = BAR * X
    assert displace(ramp, -2 * (X - 31.5), 0) == pytest.approx(ramp[..., ::-1], abs=1e-3)


@given(st.integers(0, 1000), st.sampled_from([0, 1]))
def test_signal_is_conserved_along_each_line(seed, axis):
    rng = np.random.default_rng(seed)
    signal = np.zeros((2, 48, 48), np.float32)
    signal[:, 12:36, 12:36] = rng.random((2, 24, 24))
    warped = displace(signal, rng.uniform(-8, 8, (2, 48, 48)).astype(np.float32), axis)
    assert warped.sum(-1 - axis) == pytest.approx(signal.sum(-1 - axis), abs=5e-3)
