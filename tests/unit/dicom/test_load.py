import subprocess

import numpy as np
import pytest
from pydicom import uid

from prostate_qc.dicom import mr_writer
from prostate_qc.errors import UnusableImage
from tests.harness import series as make
from tests.harness.series import SLICES, Study, assert_same, at_b, volume
from tests.harness.system import require


def test_what_is_written_is_read_back_without_instance_numbers_in_any_order():
    images = make.edited(make.t2() + make.dwi(), InstanceNumber=None)
    study = Study([images[index] for index in np.random.default_rng(0).permutation(len(images))])
    assert_same(study.t2(), volume())
    assert_same(study.diffusion().acquired[800], at_b(800))
    assert study.diffusion().phase_direction == "anterior-posterior"


def test_what_is_written_is_valid(tmp_path):
    for path in mr_writer.save([make.t2()[0], make.dwi()[0]], tmp_path):
        report = subprocess.run([require("dciodvfy"), path], capture_output=True, text=True).stderr
        assert "MRImage" in report and "Error" not in report, report


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_a_compressed_enhanced_object_is_read_frame_by_frame(syntax):
    geometry = {"shape": (4, 32, 40)}
    (whole,) = make.enhanced(make.dwi(geometry=geometry)[::-1])
    whole.compress(syntax)
    assert_same(Study([whole]).diffusion().acquired[50], at_b(50, **geometry))


@pytest.mark.parametrize("conversion", [("dcmconv", "+tb"), ("dcmconv", "+ti", "-F"), ("dcmcjpeg", "+el")])
def test_other_encodings_from_dcmtk(conversion, tmp_path):
    paths = mr_writer.save(make.t2()[:3], tmp_path)
    for path in paths:
        subprocess.run([require(conversion[0]), *conversion[1:], path, path.with_suffix(".out")], check=True)
    loaded = Study([path.with_suffix(".out").read_bytes() for path in paths]).t2()
    np.testing.assert_array_equal(loaded.voxels, volume().voxels[:3])


@pytest.mark.parametrize("pack", [list, make.enhanced])
def test_each_frame_is_rescaled_by_its_own_slope(pack):
    images = make.t2()
    for index, image in enumerate(images):
        image.RescaleSlope = 0.5 + index
    slopes = 0.5 + np.arange(SLICES)[:, None, None]
    np.testing.assert_allclose(Study(pack(images)).t2().voxels, volume().voxels * slopes)


def test_bits_above_the_stored_ones_are_no_signal():
    images = make.t2(BitsStored=12, HighBit=11)
    for image in images:
        image.PixelData = (np.frombuffer(image.PixelData, "<u2") | 0x8000).tobytes()
    assert_same(Study(images).t2(), volume())


def test_rounded_positions_and_cosines_make_an_even_orthonormal_stack():
    images = make.t2()
    for image in images:
        image.ImagePositionPatient = [f"{mm:.1f}" for mm in image.ImagePositionPatient]
        image.ImageOrientationPatient = [1, 0.002, 0, 0, 0.94, 0.342]
    study = Study(images, make.dwi())
    axes = study.t2().grid.axes
    assert not study.faults
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-9)


def test_a_hole_is_bridged_where_it_is():
    images = make.t2()
    assert_same(Study(images[:4] + images[6:]).t2(), volume())


def test_repeats_are_averaged_and_directions_multiplied():
    def direction(gradient, slope):
        return make.dwi(b_values=[800], DiffusionGradientOrientation=gradient, RescaleSlope=slope)

    parts = [
        direction([1, 0, 0], 1),
        direction([-1, 0, 0], 3),
        direction([0, 1, 0], 1),
        direction([0, 0, 1], 4),
    ]
    study = Study(make.joined(make.dwi(b_values=[0]), *parts))
    np.testing.assert_allclose(study.diffusion().acquired[800].voxels, 2 * at_b(800).voxels, rtol=1e-5)
    assert not study.faults


def test_very_fine_pixels_are_binned_in_place():
    geometry = {"shape": (3, 41, 50), "spacing_mm": (0.2, 0.2, 3)}
    loaded = Study(make.t2(geometry=geometry)).t2()
    assert loaded.grid.shape == (3, 20, 25)
    assert_same(loaded, volume(**geometry).resampled(loaded.grid), atol=0.01)


def test_two_slices_are_no_volume():
    with pytest.raises(UnusableImage, match="fewer than 3"):
        Study(make.t2()[:2]).t2()
