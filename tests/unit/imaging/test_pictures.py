import io

import numpy as np
import pytest
from PIL import Image

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import prepare_pair, prepare_t2
from prostate_qc.imaging.pictures import overlay_png
from prostate_qc.imaging.sections import HEAT, SIDE_PX, Sections
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.results import Displacement, DwiVerdict, Recommendation

GRID = Grid.around(np.zeros(3), np.eye(3), np.array([1.0, 1.0, 3.0]), (21, 161, 161))
POINTS = GRID.to_patient(np.moveaxis(np.indices(GRID.shape)[::-1], 0, -1).astype(float))
CENTRE = np.array([15.0, -10.0, 0.0])


def volume(voxels):
    return Volume(voxels.astype(np.float32), GRID.affine)


def ball(centre, radius_mm):
    return volume(np.clip(0.5 + (radius_mm - np.linalg.norm(POINTS - centre, axis=-1)) / 4, 0, 1))


@pytest.fixture(scope="module")
def case():
    """A 20 mm ball off the centre, shown 6 mm further back by the DWI, with the warp on the slice z = 9."""
    gland, moved = ball(CENTRE, 20), ball(CENTRE + np.array([0, 6, 0]), 20)
    marker = ball(CENTRE + np.array([35, 0, 9]), 5)  # on the patient's left
    pair = prepare_pair(prepare_t2(volume(gland.voxels + 2 * marker.voxels)), Diffusion(acquired={50: moved}))
    local = volume(np.where(POINTS[..., 2] == 9, 8, 1))
    return pair, Maps(gland, moved, volume(np.zeros_like(POINTS)), local, gland)


def test_sections_open_on_the_slice_with_the_largest_warp(case):
    sections = Sections(*case)
    assert sections.grid.to_patient(np.array([0, 0, sections.worst]))[2] == pytest.approx(9)
    assert sections.warp_mm[sections.worst] == pytest.approx(8)
    assert sections.warp_mm[0] is None


def test_the_patients_left_is_on_the_right(case):
    sections = Sections(*case)
    brightest = np.argwhere(sections.grey(case[0].t2, sections.worst)[0] == 255).mean(axis=0)
    assert (brightest - SIDE_PX / 2) * sections.pixel_mm == pytest.approx([0, 35], abs=1)


def test_outlines_are_true_to_scale(case):
    sections, maps = Sections(*case), case[1]
    middle = sections.grid.shape[0] // 2
    (t2,), (dwi,) = sections.outlines(maps.t2_gland)[middle], sections.outlines(maps.dwi_gland)[middle]
    assert np.ptp(t2, axis=0) * sections.pixel_mm == pytest.approx([40, 40], abs=0.5)
    assert (dwi.min(axis=0) - t2.min(axis=0)) * sections.pixel_mm == pytest.approx([0, 6], abs=0.3)


def test_the_warp_is_coloured_in_mm_inside_the_gland_only(case):
    sections = Sections(*case)
    colours = sections.warp(case[1], sections.worst)[0]
    assert colours[SIDE_PX // 2, SIDE_PX // 2, :3].tolist() == HEAT[204].tolist()
    assert colours[5, 5, 3] == 0


def test_the_picture_has_a_third_panel_only_with_a_measured_warp(case):
    finding = DwiVerdict(recommendation=Recommendation.RESCAN, displacement=Displacement(local_p95_mm=8))
    full = Image.open(io.BytesIO(overlay_png(*case, finding)))
    bare = Image.open(io.BytesIO(overlay_png(*case, DwiVerdict(recommendation="cannot_assess"))))
    assert (full.format, full.mode) == ("PNG", "RGB")
    assert full.width / bare.width == pytest.approx(1.5, abs=0.02)
