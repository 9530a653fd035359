"""Every fault is named first by its own check, and nothing harmless raises one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from prostate_qc.results import Bounds, CheckStatus, Limits, ScanProtocol
from prostate_qc.simulation.faults.dwi import DWI_FAULTS
from prostate_qc.simulation.faults.look_alikes import LOOK_ALIKES
from prostate_qc.simulation.faults.subject import with_maps
from tests.harness.subjects import raised, results, sound, spoiled, with_image

MIDDLE = 11


def test_a_sound_scan_passes_every_check_and_gets_no_step():
    found = results(sound().dwi)
    assert found.keys() >= {fault.check for fault in DWI_FAULTS.values()}
    assert {(each.status, each.step) for each in found.values()} == {(CheckStatus.PASS, None)}


@pytest.mark.parametrize("name", DWI_FAULTS)
def test_a_ruin_is_named_first_and_shown_on_an_image_that_was_sent(name):
    dwi = spoiled(name, DWI_FAULTS[name].severities[-1] if name == "dead_coil" else None)
    first = raised(dwi)[0]
    assert (first.code, first.status) == (DWI_FAULTS[name].check, CheckStatus.FAIL)
    assert first.place.image in dwi.named()


@pytest.mark.parametrize("name", [name for name, fault in DWI_FAULTS.items() if fault.sound])
def test_a_slight_fault_raises_nothing(name):
    assert raised(spoiled(name, DWI_FAULTS[name].sound)) == []


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_raises_nothing(name):
    subject = LOOK_ALIKES[name](sound(), np.random.default_rng(0))
    assert raised(subject.dwi, subject) == []


@pytest.mark.parametrize(("name", "mm"), [("misregistration", 7), ("stagger", 5)])
def test_a_shift_is_measured_in_millimetres(name, mm):
    assert results(spoiled(name, mm))[DWI_FAULTS[name].check].value == pytest.approx(mm, abs=0.6)


def test_a_dropped_slice_is_not_called_a_void_as_well():
    found = results(spoiled("dropped_slice", 100))
    assert found["dwi_dropped_slice"].status is CheckStatus.FAIL
    assert found["dwi_void"].status is CheckStatus.NOT_JUDGED


def test_a_void_is_ringed_where_it_is():
    centre_mm = np.array([6.0, 4.0, 3.0])
    hole = sound().ball(sound().low.grid, centre_mm, 9)
    place = results(with_image("b=800", lambda voxels: voxels * (1 - hole)))["dwi_void"].place
    assert place.image == "b=800"
    assert place.point_mm == pytest.approx(sound().centre_mm + centre_mm, abs=3)
    assert place.radius_mm == pytest.approx(9, abs=3)


def test_a_slice_of_noise_has_dropped_out_though_it_is_as_bright_as_the_others():
    def change(voxels):
        voxels[MIDDLE] = np.random.default_rng(0).rayleigh(120, voxels[MIDDLE].shape)
        return voxels

    first = raised(with_image("b=800", change))[0]
    assert first.code == "dwi_dropped_slice"
    assert sound().low.grid.to_index(np.array(first.place.point_mm))[2] == pytest.approx(MIDDLE)


def test_slices_may_be_staggered_towards_the_head():
    is_odd = (np.arange(22) % 2 == 1)[:, None, None]
    dwi = sound().changed(lambda voxels, _: np.where(is_odd, np.roll(voxels, 2, 0), voxels))
    assert raised(dwi)[0].code == "dwi_stagger"


def test_blur_that_only_the_top_image_has_is_found():
    first = raised(with_image("b=800", lambda voxels: ndimage.gaussian_filter(voxels, (0, 2.5, 2.5))))[0]
    assert (first.code, first.place.image) == ("dwi_blur", "b=800")


@pytest.mark.parametrize(
    ("image", "change", "code"),
    [
        ("ADC", np.zeros_like, "dwi_blank"),
        ("ADC", lambda voxels: 4000 - voxels, "dwi_content"),
        ("ADC", lambda voxels: np.roll(voxels, 5, 1), "dwi_misregistration"),
        ("calculated b=1400", lambda voxels: np.random.default_rng(0).random(voxels.shape), "dwi_noise"),
    ],
)
def test_a_ruined_map_of_sound_images_is_to_be_calculated_again(image, change, code):
    first = raised(with_image(image, change))[0]
    assert (first.code, first.place.image, first.step.code) == (code, image, "recalculate_maps")


def test_maps_of_an_image_of_noise_get_no_blame():
    noise = with_image("b=800", lambda voxels: np.random.default_rng(0).rayleigh(3, voxels.shape))
    (only,) = raised(with_maps(noise))
    assert (only.code, only.place.image, only.step.code) == ("dwi_noise", "b=800", "more_averages")


def test_a_copy_of_the_low_b_fails_but_another_gain_is_only_marginal():
    copied = results(with_image("b=800", lambda _: sound().low.voxels))
    amplified = results(with_image("b=800", lambda voxels: voxels * 4))
    assert copied["dwi_weighting"].status is CheckStatus.FAIL
    assert amplified["dwi_weighting"].status is CheckStatus.MARGINAL


def test_two_maps_that_lie_apart_ask_for_no_rescan():
    dwi = replace(with_image("calculated b=1400", lambda voxels: np.roll(voxels, 5, 1)), acquired={})
    assert results(dwi)["dwi_misregistration"].status is CheckStatus.MARGINAL


@pytest.mark.parametrize(
    ("facts", "status"),
    [
        ({"phase_pixel_mm": 4.5}, CheckStatus.FAIL),
        ({"thickness_mm": 6, "slice_spacing_mm": 3}, CheckStatus.FAIL),
        ({"thickness_mm": 5, "slice_spacing_mm": 3, "phase_pixel_mm": 3}, CheckStatus.PASS),
    ],
)
def test_the_header_gives_away_interpolated_voxels(facts, status):
    assert results(sound().dwi, protocol=ScanProtocol(**facts))["dwi_resolution"].status is status


def test_a_site_can_set_its_own_limits():
    strict = Limits(checks={"dwi_noise": Bounds(marginal=1000, fail=500)})
    found = results(sound().dwi, limits=strict)["dwi_noise"]
    assert (found.status, found.limit, found.step.code) == (CheckStatus.FAIL, 500, "more_averages")
