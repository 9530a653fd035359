"""The b-values that a protocol asked for, from those that images state."""

import pytest

from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.plan.attempts import plan_study
from tests.harness import series as make
from tests.harness.series import Study, add_private, dwi

X, Y, Z = [1, 0, 0], [0, 1, 0], [0, 0, 1]


@pytest.mark.parametrize("fault", ["ge-scaled-gradient", "b-values-uneven"])
def test_real_headers_give_the_three_b_values(data, fault):
    plan = plan_study(read_folder(files_under(data / "faults" / fault)).studies[0])
    (attempt,) = plan.attempts
    assert list(attempt.images.acquired) == plan.series[0].b_values == [50, 400, 800]
    assert not attempt.faults


@pytest.mark.parametrize(
    ("stated", "shells"),
    [
        ([(0, None), (1390, X), (1400, Y), (1405, Z)], [0, 1400]),
        ([(45, X), (55, Y), (60, Z), (795, X), (800, Y), (800, Z)], [50, 800]),
        ([(b, way) for b in (10, 20, 30) for way in (X, Y, Z)], [10, 20, 30]),
        ([(0, None), (10, None), (20, None), (800, None)], [0, 10, 20, 800]),
    ],
)
def test_directions_share_a_shell_but_close_b_values_of_one_direction_do_not(stated, shells):
    series = make.joined(*(dwi(3, [b], DiffusionGradientOrientation=way) for b, way in stated))
    study = Study(series)
    assert list(study.attempt.images.acquired) == shells and "unequal_slices" not in study.faults


@pytest.mark.parametrize(
    ("stated", "lengths", "shells"),
    [
        ([1000, 1000], [0.316, 1], [100, 1000]),
        ([100, 1000], [0.316, 1], [100, 1000]),
        ([1000, 1000], [0.995, 1], [1000]),
        ([1000, 1000], [0, 1], [1000]),
    ],
)
def test_ges_b_value_is_scaled_only_where_one_is_stated_and_the_lengths_differ(stated, lengths, shells):
    parts = [dwi(3, [b_value], Manufacturer="GE MEDICAL SYSTEMS") for b_value in stated]
    for part, length in zip(parts, lengths, strict=True):
        for image in part:
            for offset, value in [(0xBB, 0), (0xBC, 0), (0xBD, length)]:
                add_private(image, 0x19, "GEMS_ACQU_01", offset, "DS", value)
    assert list(Study(make.joined(*parts)).attempt.images.acquired) == shells


def test_uihs_nominal_b_value_names_the_shell():
    images = dwi(3, [1, 1300], Manufacturer="UIH")
    for image in images:
        reached = image.pop("DiffusionBValue").value
        add_private(image, 0x65, "Image Private Header", 0x09, "FD", reached)
        add_private(image, 0x65, "Image Private Header", 0x0A, "FD", 1400 * (reached > 1))
    assert Study(images).attempt.facts.scan_protocol.b_values == [0, 1400]
