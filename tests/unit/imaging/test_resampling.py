import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from prostate_qc.imaging.resampling import interpolate
from prostate_qc.imaging.volume import Grid, Volume


@pytest.mark.parametrize("shape", [(7, 12, 9), (1, 12, 9), (7, 12, 9, 3)])
@pytest.mark.parametrize("turn_deg", [0, 17, 180])
def test_it_agrees_with_itk(shape, turn_deg):
    voxels = np.random.default_rng(0).random(shape, np.float32)
    source = Volume(voxels, Grid.around(np.zeros(3), np.eye(3), np.array([2, 1.5, 3]), shape[:3]).affine)
    turn = Rotation.from_euler("xz", [turn_deg, turn_deg], degrees=True).as_matrix()
    grid = Grid.around(np.array([1.03, -2.01, 0.47]), turn, np.array([0.9, 2.3, 1.7]), (16, 10, 25))
    onto = Volume(np.zeros(grid.shape, np.float32), grid.affine).to_itk()
    expected = sitk.GetArrayFromImage(sitk.Resample(source.to_itk(), onto))
    to_source = np.linalg.inv(source.affine) @ grid.affine
    assert 0 < (expected == 0).mean() < 1
    assert interpolate(voxels, to_source, grid.shape, extend=False) == pytest.approx(expected, abs=1e-5)
    extended = interpolate(voxels, to_source, grid.shape, extend=True)
    assert extended[expected > 0] == pytest.approx(expected[expected > 0], abs=1e-5)
    assert voxels.min() <= extended.min() < extended.max() <= voxels.max()
