from dataclasses import replace

import numpy as np
import pytest

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.gallery import Gallery
from prostate_qc.results import DwiVerdict
from tests.harness.balls import CENTRE, ball, ball_case


def titles(gallery):
    return [image and image.title for image in (gallery.low, gallery.high, gallery.adc)]


def test_every_calculated_image_says_who_calculated_it():
    pair, _ = ball_case()
    assert titles(Gallery.of_pair(pair)) == ["b=50", "b=1400, calculated here", "ADC, calculated here"]
    stored_by_0_1_0 = replace(pair, sent=Diffusion())
    assert titles(Gallery.of_pair(stored_by_0_1_0)) == ["b=50", "b=1400, may be calculated", None]
    with_maps, _ = ball_case(adc=ball(CENTRE, 20), calculated={1500: ball(CENTRE, 20)})
    assert titles(Gallery.of_pair(with_maps)) == ["b=50", "b=1500, calculated by the console", "ADC"]


def test_our_adc_is_that_of_the_signals_decay():
    assert Gallery.of_pair(ball_case()[0]).adc.volume.voxels[10, 76, 95] == pytest.approx(
        -np.log(0.4) / 750, 1e-3
    )


def test_a_warp_that_the_verdict_does_not_stand_by_is_not_shown():
    gallery = Gallery.of_pair(*ball_case(), DwiVerdict(recommendation="cannot_assess"))
    assert gallery.maps is None
    assert gallery.gland is not None
