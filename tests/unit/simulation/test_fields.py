import numpy as np
import pytest
import torch

from prostate_qc.imaging.volume import Grid
from prostate_qc.measure.sampling import offsets_mm
from prostate_qc.simulation.fields import LEFT_OUT, TRAINED, Family, draw_field, susceptibility_field
from prostate_qc.simulation.scene import Scene

GRID = Grid.around(np.zeros(3), np.eye(3), np.array([2.0, 2.0, 3.0]), (24, 64, 64))
GLAND = ((offsets_mm(GRID) / torch.tensor([25, 20, 21])).norm(dim=-1) < 1).float()


def field(family, seed=0, size_mm=6.0, bulk_mm=0.0):
    return draw_field(Scene(GRID, GLAND, np.random.default_rng(seed)), family, size_mm, bulk_mm)


@pytest.mark.parametrize("family", TRAINED + LEFT_OUT)
def test_a_field_has_the_size_and_median_asked_for(family):
    shift = field(family, bulk_mm=2.0).shift_mm[GLAND > 0].numpy()
    assert np.median(shift) == pytest.approx(2, abs=0.01)
    assert np.percentile(np.abs(shift - 2), 95) == pytest.approx(6, abs=0.01)


def test_a_sphere_makes_the_textbook_dipole():
    grid = Grid.around(np.zeros(3), np.eye(3), np.ones(3), (65, 65, 65))
    sphere = (offsets_mm(grid).norm(dim=-1) <= 6).float()
    offset = susceptibility_field(sphere, grid.spacing_mm, np.array([0, 0, 1.0]))
    strength = float(sphere.sum()) / (4 * np.pi * 14**3)
    assert offset[32 + 14, 32, 32] == pytest.approx(2 * strength, rel=0.08)
    assert offset[32, 32 + 14, 32] == pytest.approx(-strength, rel=0.08)
    assert abs(offset[32, 32, 32]) < 0.01


def test_gas_warps_the_back_of_the_gland_with_either_polarity():
    back, front = (GLAND > 0) & (offsets_mm(GRID)[..., 1] > 7), (GLAND > 0) & (offsets_mm(GRID)[..., 1] < -7)
    shifts = [field(Family.GAS, seed).shift_mm for seed in range(8)]
    assert all(shift[back].abs().max() > 2 * shift[front].abs().max() for shift in shifts)
    assert {float(shift[back].mean().sign()) for shift in shifts} == {-1, 1}


def test_an_implant_takes_signal_from_the_side():
    signal = field(Family.IMPLANT).signal
    assert min(signal[12, 32, 0], signal[12, 32, -1]) < 0.5 < signal[12, 32, 32]
