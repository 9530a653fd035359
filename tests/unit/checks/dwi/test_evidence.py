"""The answers do not depend on how a scan is stored, or on which of its images were sent."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.files import read_volume
from prostate_qc.imaging.orientation import upright
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.results import CheckStatus
from prostate_qc.simulation.faults.subject import Subject, regridded
from tests.harness.subjects import UNMOVED, raised, results, sound, spoiled

PARTS = {
    "maps": lambda dwi: replace(dwi, acquired={}),
    "adc": lambda dwi: Diffusion(adc=dwi.adc),
    "top": lambda dwi: Diffusion({800.0: dwi.acquired[800]}),
    "unlabelled": lambda dwi: Diffusion(unlabelled=dwi.acquired[50]),
}


def values(dwi, **facts):
    return {code: each.value for code, each in results(dwi, **facts).items()}


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_unit_of_intensity_changes_nothing(scale):
    scaled = spoiled("noise", 8).each(lambda volume: Volume(volume.voxels * np.float32(scale), volume.affine))
    assert values(scaled) == pytest.approx(values(spoiled("noise", 8)), rel=0.01, abs=0.01)


def test_interpolation_does_not_hide_noise():
    noisy = spoiled("noise", 20)
    finer = noisy.each(lambda volume: regridded(volume, volume.grid.spacing_mm / [2, 2, 1]))
    assert results(finer)["dwi_noise"].status is results(noisy)["dwi_noise"].status is CheckStatus.FAIL


def test_the_box_follows_the_gland_where_the_dwi_shows_it():
    shift_mm = np.array([0, 18, 0], np.float32)
    moved = np.eye(4)
    moved[:3, 3] = shift_mm
    dwi = sound().dwi.each(lambda volume: Volume(volume.voxels, moved @ volume.affine))
    field = replace(UNMOVED, voxels=UNMOVED.voxels + shift_mm)
    assert values(dwi, displacement=field) == pytest.approx(values(sound().dwi), rel=0.05, abs=0.1)


def test_a_void_is_found_without_a_match_but_an_outline_that_lies_on_fat_is_none():
    astray = replace(UNMOVED, voxels=UNMOVED.voxels + np.float32([14, 0, 0]))
    assert results(sound().dwi, displacement=astray, is_matched=False)["dwi_void"].status is CheckStatus.PASS
    assert results(spoiled("void", 30), is_matched=False)["dwi_void"].status is CheckStatus.FAIL


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_a_part_of_a_scan_is_judged_on_its_own(part):
    assert raised(part(sound().dwi)) == []
    for name in ("void", "stagger", "ghosts"):
        assert raised(part(spoiled(name)))[0].code == f"dwi_{name}"
    assert raised(part(spoiled("noise", 40)))[0].code == "dwi_noise"


@pytest.mark.parametrize("name", ["b=800", "ADC"])
def test_slices_that_have_not_arrived_are_no_fault_of_the_pixels(name):
    images = sound().dwi.named()
    images[name] = replace(images[name], voxels=images[name].voxels[:11])
    dwi = Diffusion.from_named(images, None)
    assert raised(dwi) == []
    assert results(dwi)["dwi_blank"].status is CheckStatus.NOT_JUDGED


def test_a_map_on_a_grid_of_its_own_is_judged_like_any_other():
    adc = sound().dwi.adc
    assert raised(replace(sound().dwi, adc=regridded(adc, np.array([0.7, 0.7, 3.0])))) == []


def test_a_dead_coil_shows_in_the_maps_alone():
    assert raised(PARTS["maps"](spoiled("dead_coil", 97)))[0].code == "dwi_coil"


def test_fat_is_not_judged_on_one_image():
    assert results(PARTS["top"](spoiled("fat")))["dwi_fat"].status is CheckStatus.NOT_JUDGED


def test_no_pixel_check_passes_a_scan_that_misses_the_gland():
    away = replace(UNMOVED, voxels=UNMOVED.voxels + np.float32([0, 0, 150]))
    found = results(sound().dwi, displacement=away)
    assert [code for code, each in found.items() if each.status is not CheckStatus.NOT_JUDGED] == [
        "dwi_resolution"
    ]


@pytest.mark.filterwarnings("error")
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 40), st.integers(1, 40)),
    pixel_mm=st.sampled_from([0.4, 2.0, 3.7, 12.0]),
    offset=st.sampled_from([-5.0, 0.0, 1e3]),
    spread=st.sampled_from([0.0, 1.0]),
    b_values=st.sampled_from([(0,), (0, 50), (50, 800), (0, 1000, 3000)]),
)
def test_a_scan_without_anatomy_never_passes_or_crashes(shape, pixel_mm, offset, spread, b_values):
    grid = Grid.around(np.zeros(3), np.eye(3), np.array([pixel_mm, pixel_mm, 4.0]), shape)
    rng = np.random.default_rng(0)
    first, *others = (
        Volume(offset + spread * rng.standard_normal(shape, np.float32), grid.affine) for _ in range(4)
    )
    found = results(Diffusion(dict(zip(b_values, others, strict=False)), adc=first))
    assert found["dwi_noise"].status in (CheckStatus.FAIL, CheckStatus.NOT_JUDGED)


@pytest.mark.parametrize("patient", ["0000", "0002", "0003"])
def test_real_scans_raise_nothing(data, patient):
    """These come without a T2, so the low b stands in for it."""
    prefix = f"{data}/glands/ProstateX-{patient}"
    images = {b: upright(read_volume(f"{prefix}_b{b}.nii.gz")) for b in (50, 400, 800)}
    dwi = Diffusion(images)
    assert raised(dwi, Subject(images[50], read_volume(f"{prefix}_b50_gland.nii.gz"), dwi)) == []
