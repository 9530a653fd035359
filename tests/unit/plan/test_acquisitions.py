"""Which series make up a diffusion scan, and which of its maps are judged with it."""

import pytest

from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.plan.attempts import plan_study
from tests.harness import series as make
from tests.harness.series import ADC, CALCULATED, Study, assert_same, at_b, derived, dwi, t2

WORKSTATION = ["DERIVED", "SECONDARY", "ADC"]


def test_a_real_series_for_each_unstated_b_value_is_one_attempt(data):
    headers = read_folder(files_under(data / "faults/series-per-b-unlabelled")).studies[0]
    (attempt,) = plan_study(headers).attempts
    assert (attempt.series_number, len(attempt.series_uids), attempt.faults) == (20, 3, ())


@pytest.mark.parametrize(
    ("b_values", "attempts"),
    [([50, 900, 1800], [3]), ([1800, 50], [3]), ([50, 900, 50, 900], [3, 5]), ([50, 50], [3, 4])],
)
def test_unstated_b_values_scanned_minutes_apart_are_told_from_repeats_by_brightness(b_values, attempts):
    study = Study(t2(), *(dwi(number, [b], DiffusionBValue=None) for number, b in enumerate(b_values, 3)))
    assert [number for number, _, _ in study.pairs] == attempts
    if len(attempts) == 1:
        assert_same(study.diffusion().unlabelled, at_b(50))
        assert not study.attempt.images.is_one_acquisition


def test_a_series_that_leaves_b_zero_unstated_joins_the_weighted_one():
    study = Study(t2(), dwi(3, [0], DiffusionBValue=None), dwi(4, [800]))
    assert_same(study.diffusion().unlabelled, at_b(0))
    assert list(study.attempt.images.acquired) == [800]


@pytest.mark.parametrize(
    "odd",
    [
        lambda: make.edited(derived(4, ADC, of=3), SeriesDescription="Exponential Apparent Diffusion Coeff."),
        lambda: derived(4, ["DERIVED", "PRIMARY", "EADC"], of=3),
        lambda: derived(4, ADC, of=3, PhotometricInterpretation="PALETTE COLOR"),
        lambda: derived(4, ADC, of=3, SamplesPerPixel=3, PhotometricInterpretation="RGB"),
        lambda: derived(4, ADC, of=3, geometry={"tilt_degrees": 90}),
        lambda: derived(4, WORKSTATION, of=3, geometry={"spacing_mm": (3, 3, 1)}),
        lambda: derived(4, ADC, of=3)[:6],
        lambda: derived(4, CALCULATED, of=3, b_value=1400)[::2],
    ],
)
def test_an_odd_map_changes_nothing(odd):
    scans = t2(), dwi()
    assert Study(*scans, odd()).attempt.fingerprint == Study(*scans).attempt.fingerprint


def test_of_several_maps_the_consoles_latest_are_judged():
    own = derived(5, ADC, of=3, b_value=100), derived(6, CALCULATED, of=3, b_value=1400)
    others = derived(4, WORKSTATION, of=3), derived(7, ADC, of=3), derived(8, CALCULATED, of=8, b_value=1400)
    images = Study(t2(), dwi(), *others, *own).attempt.images
    assert [stack.header.series_number for stack in (images.adc, images.calculated[1400])] == [7, 8]


def test_a_late_map_is_not_judged_with_a_repeat_that_it_may_not_come_from():
    plan = Study(t2(), dwi(3), dwi(5), derived(9, WORKSTATION, of=9)).plan
    assert [attempt.images.adc for attempt in plan.attempts] == [None, None]
