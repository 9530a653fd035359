import numpy as np
import pytest

from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.diffusion import Diffusion, diffusion_of
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import PhaseAxis


def flat(*levels):
    return [Volume(np.full((2, 2, 2), level, np.float32), np.eye(4)) for level in levels]


def levels(dwi):
    return {name: float(volume.voxels.mean()) for name, volume in dwi.named().items()}


@pytest.mark.parametrize("contrast", ["50,800,800,adc", "b=50; B800, b = 800 ADC", " 50.0 800 800 adc "])
def test_a_stated_contrast_names_each_volume_and_averages_repeats(contrast):
    dwi = diffusion_of(flat(9, 2, 4, 1), contrast, PhaseAxis.COL)
    assert levels(dwi) == {"b=50": 9, "b=800": 3, "ADC": 1}
    assert dwi.phase_direction == "anterior-posterior"


def test_without_a_contrast_the_brightest_volume_is_taken():
    assert diffusion_of(flat(2, 9, 4), None, None).unlabelled.voxels.mean() == 9


@pytest.mark.parametrize(
    ("contrast", "why"),
    [("t2", "not understood"), ("-5", "not understood"), ("nan", "not understood"), ("0,800", "names 2")],
)
def test_a_wrong_contrast_is_explained(contrast, why):
    with pytest.raises(ProstateQCError, match=why):
        diffusion_of(flat(1), contrast, None)


def test_the_lowest_and_highest_b_and_the_map_can_stand_alone():
    low, middle, high, adc, calculated = flat(5, 4, 3, 2, 1)
    alone = Diffusion({0: low, 400: middle, 800: high}, {1400: calculated}, adc).each_alone()
    assert [levels(each) for each in alone.values()] == [{"b=0": 5}, {"b=800": 3}, {"ADC": 2}]
