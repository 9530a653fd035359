import numpy as np
import pytest
import SimpleITK as sitk

from prostate_qc.archive.attempt_files import unwarped, write_attempt
from prostate_qc.assess.examiner import Examination, T2Examination
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.displace import carry, displace
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import prepare_pair, prepare_t2
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.results import Displacement, DwiVerdict, Verdict
from tests.harness import series as make


@pytest.mark.parametrize(("move", "conserving"), [(displace, True), (carry, False)])
def test_unwarping_undoes_a_known_warp(move, conserving):
    grid = make.volume(shape=(4, 64, 48), spacing_mm=(1, 2, 3)).grid
    _, y, x = np.indices(grid.shape, np.float32)
    image = 100 + 50 * np.sin(y / 5) * np.cos(x / 7)
    shift_voxels = 4 * np.exp(-(((y - 32) / 10) ** 2))
    field = Volume((shift_voxels[..., None] * grid.affine[:3, 1]).astype(np.float32), grid.affine)
    warped = Volume(move(image, shift_voxels, 1), grid.affine)
    assert np.abs(warped.voxels - image).max() > 25
    assert np.abs(unwarped(warped, field, conserving=conserving).voxels - image).max() < 3


def test_the_files_hold_what_itk_would_have_written_on_a_t2_of_any_orientation(tmp_path):
    t2 = Volume.from_itk(
        sitk.DICOMOrient(make.volume(shape=(14, 40, 48), spacing_mm=(3, 3, 3)).to_itk(), "ARI")
    )
    prepared = prepare_t2(t2)
    box = Grid.around(prepared.grid.centre_mm + 5, prepared.grid.axes, np.array([2.0, 2, 3]), (6, 20, 24))
    rng = np.random.default_rng(0)
    field, gland = (Volume(rng.random(box.shape + each, np.float32), box.affine) for each in [(3,), ()])
    pair = prepare_pair(prepared, Diffusion({50: make.at_b(50), 800: make.at_b(800)}))
    verdict = DwiVerdict(recommendation="accept", displacement=Displacement(local_p95_mm=1))
    on_t2 = T2Examination(Verdict(recommendation="accept"), prepared, gland, prepared)
    examination = Examination(on_t2, verdict, pair, Maps(gland, gland, field, gland, gland))
    (tmp_path / "mine.txt").touch()

    write_attempt(tmp_path, examination, t2.grid, nifti=True)
    images = {path.name.removesuffix(".nii.gz"): sitk.ReadImage(path) for path in tmp_path.glob("*.nii.gz")}
    written = {name: Volume.from_itk(image) for name, image in images.items()}
    np.testing.assert_allclose(written["displacement"].affine, t2.affine, atol=1e-3)
    np.testing.assert_allclose(
        written["displacement"].voxels, field.resampled(t2.grid, extend=True).voxels, atol=0.005
    )
    assert (written["t2_gland"].voxels == (gland.resampled(t2.grid).voxels > 0.5)).all()
    assert (written["dwi_b800"].voxels == make.at_b(800).voxels).all()
    for name in ("dwi_b50", "dwi_b800", "adc_fitted"):
        assert "Research use only" in images[f"{name}_unwarped_for_research"].GetMetaData("descrip")

    write_attempt(tmp_path, Examination(on_t2, DwiVerdict()), t2.grid)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
