import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.files import read_volume, write_mask
from prostate_qc.imaging.pair import Pair, prepare_pair, prepare_t2
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.results import PhaseAxis

SPOT_MM = np.array([11.0, -7.0, 4.0])


def spot(axes=None, spacing=(2.0, 2.0, 3.0), shape=(16, 48, 48), centre=(0, 0, 0)):
    grid = Grid.around(np.array(centre), np.eye(3) if axes is None else axes, np.array(spacing), shape)
    points = grid.to_patient(np.moveaxis(np.indices(shape, float)[::-1], 0, -1)) - centre
    return Volume(np.exp(-((points - SPOT_MM) ** 2).sum(-1) / 50).astype(np.float32), grid.affine)


def centre_mm(volume):
    return volume.grid.to_patient(np.array(ndimage.center_of_mass(volume.voxels))[::-1])


@pytest.mark.parametrize(
    ("axes", "phase_index"),
    [
        (np.diag([-1.0, -1, 1]), 0),
        (np.eye(3)[:, [1, 0, 2]], 1),
        (Rotation.from_euler("xz", [20, 10], degrees=True).as_matrix(), 0),
    ],
)
def test_any_storage_order_or_angle_keeps_places_and_the_phase_axis(axes, phase_index):
    pair = prepare_pair(prepare_t2(spot()), Diffusion({0: spot(axes)}, phase_axis=PhaseAxis.ROW))
    assert centre_mm(pair.low) == pytest.approx(SPOT_MM, abs=0.1)
    assert pair.phase_index == phase_index
    assert abs(pair.dwi_axes[:, phase_index] @ axes[:, 0]) == pytest.approx(1)


def test_a_fine_t2_is_thinned_in_place():
    t2 = prepare_t2(spot(spacing=(0.3, 0.3, 1.0), shape=(48, 200, 200)))
    assert t2.grid.spacing_mm == pytest.approx([0.5, 0.5, 3])
    assert centre_mm(t2) == pytest.approx(SPOT_MM, abs=0.1)


def test_the_high_b_image_is_calculated_when_none_was_sent():
    base = spot()
    acquired = {b: Volume(base.voxels * np.float32(np.exp(-b * 1e-3)), base.affine) for b in (50, 400, 800)}
    pair = prepare_pair(base, Diffusion(acquired))
    assert (pair.low_b, pair.high_b) == (50, 1400)
    assert pair.high.voxels.max() / pair.low.voxels.max() == pytest.approx(np.exp(-1.35), rel=1e-3)


def test_a_dwi_from_another_frame_of_reference_is_brought_to_the_t2():
    pair = prepare_pair(spot(), Diffusion({0: spot(centre=(0, 0, 400))}), same_frame=False)
    assert centre_mm(pair.low) == pytest.approx(SPOT_MM, abs=0.1)


def test_a_pair_survives_storage():
    pair = prepare_pair(spot(), Diffusion(adc=spot()))
    stored = Pair.from_bytes(pair.to_bytes())
    assert (stored.images_used, stored.is_adc, stored.phase_index) == ("ADC", True, None)
    assert np.array_equal(stored.low.voxels, pair.low.voxels)


@pytest.mark.parametrize("name", ["mask.nii.gz", "mask.mha", "mask.nrrd"])
def test_a_mask_is_written_on_the_grid_asked_for(tmp_path, name):
    grid = spot(np.diag([-1.0, 1, 1]), (1.0, 1.0, 1.0), (40, 60, 60)).grid
    write_mask(spot(), grid, tmp_path / name)
    mask = read_volume(tmp_path / name)
    assert mask.affine == pytest.approx(grid.affine)
    assert centre_mm(mask) == pytest.approx(SPOT_MM, abs=0.3)


def test_a_file_that_is_no_volume_is_named(tmp_path):
    (tmp_path / "notes.nii").write_text("not an image")
    with pytest.raises(ProstateQCError, match=r"notes\.nii is not a readable"):
        read_volume(tmp_path / "notes.nii")
