import numpy as np
import pydicom
import pytest
from scipy import ndimage

from prostate_qc.imaging.volume import Grid
from prostate_qc.results import PhaseAxis
from prostate_qc.simulation.phantom import Pelvis
from prostate_qc.simulation.phantom_exam import PhantomExam

GRID = Grid.around(np.zeros(3), np.eye(3), np.array([2.0, 2.0, 3.0]), (32, 64, 64))


def pixels(series):
    return np.stack([dataset.pixel_array for dataset in series]).astype(float)


@pytest.mark.parametrize("volume_ml", [0, 15, 200])
def test_the_gland_has_the_size_asked_for(volume_ml):
    gland = Pelvis(3, volume_ml).scan(GRID).gland
    assert gland.voxels.sum() * GRID.voxel_ml == pytest.approx(volume_ml, rel=0.15)


def test_a_seed_is_one_patient():
    first, again, other = (Pelvis(seed).scan(GRID).t2.voxels for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other, atol=100)


def test_the_gland_diffuses_like_tissue_and_stands_out_at_high_b():
    scan = Pelvis(1).scan(GRID, [0, 1400], noise=0)
    gland, low, high = scan.gland.voxels > 0.9, scan.dwi[0].voxels, scan.dwi[1400].voxels
    assert 1.1 < np.median(np.log(low[gland] / high[gland]) / 1.4) < 1.9
    assert np.median(high[gland]) > 2 * np.median(high)


@pytest.mark.parametrize(("axis", "along"), [(PhaseAxis.ROW, 2), (PhaseAxis.COL, 1)])
def test_a_shift_follows_the_phase_axis(axis, along):
    exam = PhantomExam()
    still, moved = (pixels(exam.dwi(b_values=[50], matrix=100, phase_axis=axis, bulk_mm=mm)) for mm in (0, 6))
    inner = np.s_[:, 10:-10, 10:-10]
    assert np.corrcoef(np.roll(still, 3, along)[inner].ravel(), moved[inner].ravel())[0, 1] > 0.99
    assert np.corrcoef(still[inner].ravel(), moved[inner].ravel())[0, 1] < 0.9


def test_a_repeat_is_a_later_series_of_the_same_study(tmp_path):
    exam = PhantomExam(patient_name="PHANTOM^DISTORTED")
    files = [pydicom.dcmread(path) for path in exam.write(tmp_path, warp_mm=8)]
    repeat = exam.dwi(repeat=1)
    assert {(dataset.StudyInstanceUID, dataset.PatientID) for dataset in files + repeat} == {
        (exam.study_uid, exam.patient_id)
    }
    assert [dataset.SeriesNumber for dataset in files + repeat] == [2] * 22 + [3] * 66 + [4] * 66
    assert ndimage.gaussian_filter(pixels(files[22:44]) - pixels(repeat[:22]), 1).max() > 100
