"""Attempts, pairing and completeness, from headers alone."""

from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread

from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.plan.attempts import plan_study
from prostate_qc.settings import RoleRule
from tests.harness import series as make
from tests.harness.series import (
    ADC,
    CALCULATED,
    EXAM,
    SLICES,
    TRACE,
    Study,
    assert_same,
    at_b,
    derived,
    dwi,
    t2,
)


@pytest.fixture(scope="module")
def whole_exam(data):
    return read_folder(files_under(data / "exams/ProstateX-0218")).studies[0]


def numbers(plan, attempt):
    return [each.series_number for each in plan.series if each.series_instance_uid in attempt.series_uids]


def test_a_real_exam_has_a_main_and_a_high_b_attempt(whole_exam):
    plan = plan_study(whole_exam)
    assert [numbers(plan, attempt) for attempt in plan.attempts] == [[8, 9, 10], [17, 18, 19, 21]]
    assert [attempt.purpose for attempt in plan.attempts] == ["adc", "high_b"]
    assert {attempt.t2.stack.header.series_number for attempt in plan.attempts} == {5}
    assert all(attempt.whole and attempt.t2.whole for attempt in plan.attempts)


def test_no_part_of_a_later_scan_passes_for_a_repeat_of_the_main_one(whole_exam):
    for last in (12, 13, 14, 17, 18):
        plan = plan_study(header for header in whole_exam if header.series_number <= last)
        assert [attempt.series_number for attempt in plan.attempts] == [8]


@given(st.integers(), st.lists(st.integers(0, 300), max_size=5))
def test_order_and_resends_change_nothing(whole_exam, seed, resent):
    headers = [*whole_exam, *(whole_exam[index] for index in resent)]
    shuffled = plan_study(Random(seed).sample(headers, len(headers)))
    plan = plan_study(whole_exam)
    assert shuffled.series == plan.series
    assert [(a.key, a.fingerprint, a.facts) for a in shuffled.attempts] == [
        (a.key, a.fingerprint, a.facts) for a in plan.attempts
    ]


@pytest.mark.parametrize("exam", ["ProstateX-0000", "ProstateX-0218"])
@pytest.mark.parametrize("stripped", ["SequenceName", "private"])
def test_roles_need_no_descriptions(data, exam, stripped):
    files = files_under(data / "exams" / exam)
    names = ["SeriesDescription", "ProtocolName", "StudyDescription", "BodyPartExamined", "SequenceName"]
    datasets = make.edited(
        [dcmread(path) for path in files], **dict.fromkeys(names[: 4 + (stripped != "private")])
    )
    for dataset in datasets if stripped == "private" else []:
        dataset.remove_private_tags()
    bare, named = Study(datasets).plan, plan_study(read_folder(files).studies[0])
    assert [series.role for series in bare.series] == [series.role for series in named.series]
    assert [numbers(bare, a) for a in bare.attempts] == [numbers(named, a) for a in named.attempts]


@pytest.mark.parametrize("pack", [list, make.enhanced])
def test_an_adc_inside_the_dwi_series_is_no_b_value(pack):
    study = Study(t2(), pack(make.joined(dwi(), derived(3, ADC, of=3, b_value=1234))))
    assert study.plan.series[1].b_values == [50, 800] and not study.faults
    assert_same(study.diffusion().acquired[800], at_b(800))


@pytest.mark.parametrize(
    ("b_values", "attempts"),
    [
        ([[50], [400], [800]], [(3, "adc")]),
        ([[800], [50]], [(4, "adc")]),
        ([[50, 400], [800]], [(3, "adc")]),
        ([[50], [800], [50], [800]], [(3, "adc"), (5, "adc")]),
        ([[50, 800], [1400]], [(3, "adc"), (4, "high_b")]),
        ([[1400], [50, 800]], [(3, "high_b"), (4, "adc")]),
        ([[50], [800], [1400]], [(3, "adc"), (5, "high_b")]),
        ([[0, 800], [0, 2000]], [(3, "adc"), (4, "high_b")]),
        ([[50, 800], [1000]], [(3, "adc"), (4, "high_b")]),
        ([[50, 800, 1400], [50, 800]], [(3, "adc"), (4, "adc")]),
        ([[0, 1500]], [(3, "adc")]),
        ([[0, 800], [0]], [(3, "adc")]),
        ([[50, 800], [0]], [(3, "adc")]),
    ],
)
def test_series_are_grouped_into_attempts(b_values, attempts):
    study = Study(t2(), *(dwi(number, each) for number, each in enumerate(b_values, 3)))
    assert [(number, purpose) for number, _, purpose in study.pairs] == attempts


def test_a_scan_that_can_stand_alone_is_measured_on_its_own_images():
    study = Study(t2(), dwi(3, [50, 800]), dwi(4, [0]))
    assert list(study.attempt.images.acquired) == [50, 800]


def directions(count, number):
    gradients = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]][:count]
    parts = [dwi(number, [800], DiffusionGradientOrientation=gradient) for gradient in gradients]
    return make.joined(dwi(number, [0]), *parts)


def test_three_directions_and_their_trace_are_one_attempt():
    trace = make.edited(dwi(3, [0, 800], ImageType=TRACE), SeriesNumber=4)
    assert len(Study(t2(), directions(3, 3), trace).attempt.series_uids) == 2


def test_a_tensor_scan_counts_only_by_a_sites_rule():
    series = t2(), directions(6, 3)
    plan = Study(*series).plan
    assert not plan.attempts and plan.awaited.code == "waiting_for_dwi" and "tensor" in plan.awaited.text
    assert Study(*series, rules=[RoleRule(description="DWI*", role="dwi")]).pairs == [(3, 2, "adc")]


def test_maps_that_follow_their_dwi_join_its_scan():
    series = t2(), dwi()
    later = Study(*series, derived(4, ADC, of=3), derived(5, CALCULATED, of=3, b_value=1400)).attempt
    assert later.key == Study(*series).attempt.key and len(later.series_uids) == 3
    assert later.images.adc and list(later.images.calculated) == [1400]


@pytest.mark.parametrize(("kind", "field"), [(CALCULATED, "calculated"), (TRACE, "acquired")])
def test_adc_and_high_b_alone_are_an_attempt(kind, field):
    study = Study(t2(), derived(4, ADC, of=3, b_value=1400), derived(5, kind, of=3, b_value=1400))
    assert_same(study.diffusion().adc, at_b(1400))
    assert list(getattr(study.diffusion(), field)) == [1400] and not study.faults
    assert study.attempt.purpose == "adc"


def test_repeats_of_which_only_maps_are_sent_stay_apart():
    maps = [derived(10 * of + k, kind, of=of) for of in (3, 5) for k, kind in enumerate([ADC, CALCULATED])]
    plan = Study(t2(), *maps).plan
    assert [numbers(plan, attempt) for attempt in plan.attempts] == [[30, 31], [50, 51]]


def test_an_adc_does_not_vouch_for_a_high_b_scan_of_its_own():
    study = Study(t2(), derived(4, ADC, of=3), dwi(5, [1400]))
    assert study.pairs == [(4, 2, "adc"), (5, 2, "high_b")] and study.plan.attempts[1].images.adc is None


MOVED = replace(EXAM, frame_uid="1.2.3")


def test_each_attempt_takes_the_nearest_t2_and_a_new_one_supersedes():
    first = t2(1), dwi(3)
    assert Study(*first, t2(7), dwi(8)).pairs == [(3, 1, "adc"), (8, 7, "adc")]
    before, after = Study(*first).attempt, Study(*first, t2(4)).attempt
    assert before.key == after.key and before.fingerprint != after.fingerprint


@pytest.mark.parametrize(
    "nearer",
    [
        lambda: t2(4, exam=MOVED),
        lambda: t2(4)[:5],
        lambda: t2(4)[::2],
        lambda: t2(4, geometry={"spacing_mm": (16, 19, 3)}),
        lambda: t2(4, geometry={"centre_mm": (0, 0, 200)}),
        lambda: t2(4, ScanOptions="FS"),
    ],
)
def test_a_better_t2_outranks_a_nearer_one(nearer):
    assert Study(t2(1), dwi(3), nearer()).pairs == [(3, 1, "adc")]


def test_a_t2_in_another_frame_serves_if_there_is_no_other():
    assert not Study(t2(exam=MOVED), dwi()).attempt.same_frame
    assert Study(t2(FrameOfReferenceUID=None), dwi()).attempt.same_frame


T2, DWI = t2(), dwi()


@pytest.mark.parametrize(
    ("series", "faults"),
    [
        ([T2, DWI], []),
        ([T2, [image for index, image in enumerate(DWI) if index % SLICES != 6]], ["missing_slice"]),
        ([T2, DWI[::2]], ["missing_slice"]),
        ([T2, DWI[:-1]], ["unequal_slices"]),
        ([T2, DWI[1:-1]], ["unequal_slices"]),
        ([T2, DWI[:SLICES]], ["low_b_only"]),
        ([T2[:6] + T2[7:], DWI], ["missing_slice"]),
        ([T2, dwi(3, [50]), dwi(4, [800])[:-2]], ["unequal_slices"]),
        ([T2, directions(3, 3)[:-1]], ["unequal_slices"]),
        ([T2, DWI, [make.encoded(make.enhanced(dwi(4, [1400]))[0])[:-9]]], ["unreadable_image"]),
    ],
)
def test_what_is_missing_is_a_fault(series, faults):
    study = Study(*series)
    assert study.faults == faults
    assert (study.attempt.whole and study.attempt.t2.whole) == (not faults)


def test_a_dwi_that_arrives_slice_by_slice_is_whole_only_when_it_spans_the_t2():
    images = dwi(geometry={"shape": (20, 20, 24)})
    images = [image for position in range(20) for image in images[position::20]]
    for number, image in enumerate(images, 1):
        image.InstanceNumber = number
    tall = t2(geometry={"shape": (20, 20, 24)})
    assert not Study(tall, images[:36]).attempt.whole and Study(tall, images).attempt.whole


def test_a_dwi_at_its_own_angle_and_depth_is_whole_by_its_numbering():
    tall = t2(geometry={"shape": (30, 20, 24), "tilt_degrees": 0})
    assert Study(tall, DWI).attempt.whole


def test_a_reused_sop_uid_loses_no_image_and_a_conflict_overwrites_none():
    images = make.edited(t2() + dwi(), SOPInstanceUID="1.2.3")
    study = Study(images)
    assert len(study.files) == len(images) and not study.faults
    rival = make.edited([images[0]], PixelData=bytes(len(images[0].PixelData)))
    assert Study(rival).headers[0].key == study.headers[0].key


def test_two_patients_under_one_study_uid_are_two_exams():
    names = [{"PatientID": "B"}, {"PatientID": ""}, {"PatientID": "", "PatientName": "PHANTOM^B"}, {}]
    assert len({Study(t2(**each)[:1]).headers[0].exam_key for each in names}) == 4
