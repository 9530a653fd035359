import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.archive import pack
from prostate_qc.imaging.contrast import Contrast
from prostate_qc.imaging.diffusion import Diffusion, diffusion_of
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
    ("axes", "direction"),
    [
        (np.diag([-1.0, -1, 1]), "left-right"),
        (np.eye(3)[:, [1, 0, 2]], "anterior-posterior"),
        (Rotation.from_euler("xz", [20, 10], degrees=True).as_matrix(), "left-right"),
    ],
)
def test_any_storage_order_or_angle_keeps_places_and_the_phase_axis(axes, direction):
    pair = prepare_pair(prepare_t2(spot()), diffusion_of([spot(axes)], "0", PhaseAxis.ROW))
    assert centre_mm(pair.low) == pytest.approx(SPOT_MM, abs=0.1)
    assert pair.sent.phase_direction == direction
    assert abs(pair.dwi_axes[:, pair.sent.phase_direction.axis] @ axes[:, 0]) == pytest.approx(1)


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
    pair = prepare_pair(spot(), Diffusion(adc=spot(), is_one_acquisition=False))
    stored = Pair.from_bytes(pair.to_bytes())
    assert (stored.images_used, stored.contrast, stored.sent.is_one_acquisition) == (
        "ADC",
        Contrast.ADC,
        False,
    )
    assert np.array_equal(stored.low.voxels, pair.low.voxels)


def test_a_pair_of_the_first_release_still_gives_its_image():
    pair = prepare_pair(spot(), Diffusion({50: spot(shape=(8, 30, 30))}))
    volumes = {name: getattr(pair, name) for name in ("t2", "low", "high", "covered")}
    facts = {"images_used": "b=50", "is_adc": False, "low_b": 50, "high_b": 50, "same_frame": True}
    stored = Pair.from_bytes(pack(volumes, dwi_axes=pair.dwi_axes.tolist(), **facts))
    image = stored.images().acquired[50]
    assert stored.contrast is Contrast.LOW_B
    assert image.grid.extent_mm == pytest.approx([60, 60, 24], abs=3)
    assert centre_mm(image) == pytest.approx(centre_mm(pair.low))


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
