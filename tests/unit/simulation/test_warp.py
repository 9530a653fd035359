import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prostate_qc.simulation.warp import displace

X = torch.arange(64.0).expand(2, 3, 64)
BAR = ((X >= 24) & (X < 40)).float()


@pytest.mark.parametrize("voxels", [-5, 3])
def test_a_whole_voxel_shift_moves_the_image_unchanged(voxels):
    assert torch.allclose(displace(BAR, torch.full_like(X, voxels), 0), BAR.roll(voxels, -1), atol=1e-5)


@pytest.mark.parametrize("slope", [-0.5, 0.5, 1.0])
def test_a_gradient_scales_length_and_divides_brightness(slope):
    warped = displace(BAR, slope * (X - 31.5), 0)[0, 0]
    assert warped[31] == pytest.approx(1 / (1 + slope), abs=1e-4)
    assert (warped > 1e-3).sum() == 16 * (1 + slope)


def test_a_fold_mirrors_the_tissue():
    ramp = BAR * X
    assert torch.allclose(displace(ramp, -2 * (X - 31.5), 0), ramp.flip(-1), atol=1e-3)


@given(st.integers(0, 1000), st.sampled_from([0, 1]))
def test_signal_is_conserved_along_each_line(seed, axis):
    rng = np.random.default_rng(seed)
    signal = torch.zeros(2, 48, 48)
    signal[:, 12:36, 12:36] = torch.tensor(rng.random((2, 24, 24)))
    warped = displace(signal, torch.tensor(rng.uniform(-8, 8, (2, 48, 48)), dtype=torch.float32), axis)
    assert torch.allclose(warped.sum(-1 - axis), signal.sum(-1 - axis), atol=5e-3)
