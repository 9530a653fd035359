import numpy as np
import pytest

from prostate_qc.imaging.gallery import Gallery
from prostate_qc.imaging.sections import HEAT, SIDE_PX, Sections
from prostate_qc.imaging.volume import Volume
from tests.harness.balls import GRID, ball_case


@pytest.fixture(scope="module")
def sections():
    return Sections(Gallery.of_pair(*ball_case()))


def test_sections_open_on_the_slice_with_the_largest_warp(sections):
    assert sections.middle_mm(sections.worst)[2] == pytest.approx(9)
    assert sections.warp_mm[sections.worst] == pytest.approx(8)
    assert sections.warp_mm[0] is None


def test_the_tip_of_the_apex_is_never_the_worst_slice():
    sections = Sections(Gallery.of_pair(*ball_case(warp_at_mm=-18)))
    assert max(filter(None, sections.warp_mm)) == pytest.approx(8)
    assert abs(sections.middle_mm(sections.worst)[2]) <= 12


def test_the_patients_left_is_on_the_right(sections):
    brightest = np.argwhere(sections.grey(sections.gallery.t2.volume)[sections.worst] == 255).mean(axis=0)
    assert (brightest - SIDE_PX / 2) * sections.pixel_mm == pytest.approx([0, 35], abs=1)


def test_outlines_are_true_to_scale(sections):
    maps, middle = sections.gallery.maps, sections.grid.shape[0] // 2
    (t2,), (dwi,) = sections.outlines(maps.t2_gland)[middle], sections.outlines(maps.dwi_gland)[middle]
    assert np.ptp(t2, axis=0) * sections.pixel_mm == pytest.approx([40, 40], abs=0.5)
    assert (dwi.min(axis=0) - t2.min(axis=0)) * sections.pixel_mm == pytest.approx([0, 6], abs=0.3)


def test_the_warp_is_coloured_in_mm_inside_the_gland_only(sections):
    colours = sections.warp(sections.gallery.maps)[sections.worst]
    assert colours[SIDE_PX // 2, SIDE_PX // 2, :3].tolist() == HEAT[204].tolist()
    assert colours[5, 5, 3] == 0


def test_a_black_slice_between_the_t2s_slices_stays_black(sections):
    voxels, affine = np.ones(GRID.shape, np.float32), GRID.affine.copy()
    voxels[10], affine[2, 3] = 0, affine[2, 3] + 1.4
    levels = sections.grey(Volume(voxels, affine))[:, SIDE_PX // 2, SIDE_PX // 2]
    assert levels[10] == 0
    assert levels[9] == levels[11] > 128
