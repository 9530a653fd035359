"""What is no acquisition of its own, and what is one although it looks like another."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from pydicom import dcmread
from pydicom.uid import RLELossless, generate_uid
from scipy import ndimage

from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.plan.attempts import plan_study
from tests.harness import series as make
from tests.harness.series import ADC, CALCULATED, EXAM, Study, derived, dwi, t2

LATE = {"AcquisitionTime": "113000", "SeriesTime": "113000"}


def numbers(plan):
    return [scan.series_number for scan in plan.scans]


def again(series, number, **attributes):
    return make.edited(series, SeriesNumber=number, SeriesInstanceUID=generate_uid(), **attributes)


def repainted(series, change):
    for image in series:
        image.set_pixel_data(change(image.pixel_array.astype(float)).astype("<u2"), "MONOCHROME2", 16)
    return series


def test_a_real_second_reconstruction_is_no_repeat_even_while_it_arrives(data):
    (headers,) = read_folder(files_under(data / "faults/reconstructed-twice")).studies
    second = [header for header in headers if header.series_number == 300]
    for count in (1, 30, len(second)):
        plan = plan_study([h for h in headers if h.series_number == 6] + Random(0).sample(second, count))
        (attempt,) = plan.attempts
        assert (attempt.series_number, len(attempt.series_uids), attempt.faults) == (6, 2, ())
        assert [note.code for note in plan.series[1].notes][-1] == "same_scan"


def test_real_images_show_the_same_when_denoised_but_not_when_moved_or_holed(data):
    def series():
        return [dcmread(path) for path in sorted(data.glob("exams/ProstateX-0000/06*/*"))]

    def holed(plane):
        plane[60:72, 36:48] = 0
        return plane

    first = series()
    for change, name, count in [
        (lambda plane: ndimage.gaussian_filter(plane, 0.6).round(), "DWI smooth", 1),
        (lambda plane: plane * np.linspace(0.7, 1.3, len(plane))[:, None], "DWI_ND", 1),
        (lambda plane: np.roll(plane, 2, axis=1), first[0].SeriesDescription, 2),
        (holed, "DWI", 2),
    ]:
        second = again(repainted(series(), change), 7, SeriesDescription=name)
        assert len(Study(first, second).plan.attempts) == count, name


def test_the_filtered_reconstruction_names_the_scan_whichever_comes_first():
    unfiltered = t2(2, SeriesDescription="t2_tra_ND"), dwi(4, SeriesDescription="ORIG: DWI")
    plan = Study(*unfiltered, again(t2(2), 3), again(dwi(4), 5)).plan
    assert numbers(plan) == [3, 5]
    assert [scan.series_uids[1] for scan in plan.scans] == [each[0].SeriesInstanceUID for each in unfiltered]


def test_an_exam_resent_under_new_uids_stays_one_pair_in_one_frame():
    other = replace(EXAM, frame_uid="1.2.3")
    study = Study(t2(), dwi(), t2(exam=other), dwi(exam=other))
    assert numbers(study.plan) == [2, 3] and study.attempt.same_frame


def test_compressed_copies_are_told_by_their_times():
    copy = again(dwi(3), 4)
    for image in copy:
        image.compress(RLELossless, generate_instance_uid=False)
    assert numbers(Study(t2(), dwi(3), copy).plan) == [2, 3]


def test_the_same_pictures_are_a_repeat_if_their_times_differ_or_are_not_stated():
    assert numbers(Study(dwi(3), dwi(4)).plan) == [3, 4]
    untimed = [again(dwi(3), number, AcquisitionTime=None) for number in (3, 4)]
    assert numbers(Study(*untimed).plan) == [3, 4]


@pytest.mark.parametrize("source", [t2, dwi])
@pytest.mark.parametrize(
    "marks",
    [
        {"ImageType": ["DERIVED", "PRIMARY", "SUB"]},
        {"ImageType": ["DERIVED", "PRIMARY", "PROJECTION IMAGE", "CSA MIP"]},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
        {"ImageType": ["DERIVED", "SECONDARY", "MPR"]},
        {"ImageType": ["DERIVED", "SECONDARY"]},
        {"ImageType": ["DERIVED", "PRIMARY"]},
        {"ImageType": ["DERIVED", "PRIMARY"], "SeriesDescription": "tra_MIP_TRA"},
        {"ImageType": ["DERIVED", "PRIMARY"], "SeriesDescription": "Subtraction"},
    ],
)
def test_what_was_computed_later_is_no_new_scan(source, marks):
    before = t2(), dwi()
    plan, unchanged = Study(*before, source(9, **LATE, **marks)).plan, Study(*before).plan
    assert [scan.fingerprint for scan in plan.scans] == [scan.fingerprint for scan in unchanged.scans]
    assert plan.acquired_at == unchanged.acquired_at


@pytest.mark.parametrize("first", [[dwi(3)], [derived(3, ADC, of=3), derived(4, CALCULATED, of=3)]])
@pytest.mark.parametrize(
    "late",
    [
        lambda: derived(9, ["DERIVED", "SECONDARY", "ADC"], of=9),
        lambda: derived(9, ["DERIVED", "SECONDARY", "ADC"], of=9, geometry={"spacing_mm": (3, 3, 3)}),
        lambda: derived(9, ADC, of=9, AcquisitionTime=None),
        lambda: derived(9, CALCULATED, of=9, b_value=2000),
    ],
)
def test_a_late_map_is_no_new_scan_even_where_only_maps_are_sent(first, late):
    plan = Study(t2(), *first, late()).plan
    assert numbers(plan) == [2, 3] and plan.acquired_at == Study(t2(), *first).plan.acquired_at


def test_a_repeat_that_is_marked_derived_like_the_first_is_a_repeat():
    assert numbers(Study(dwi(3, ImageType=make.TRACE), dwi(5, ImageType=make.TRACE)).plan) == [3, 5]
