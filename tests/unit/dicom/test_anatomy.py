import pytest
from pydicom.uid import CTImageStorage

from tests.harness.series import (
    Study,
    dwi,
    t2,
)

WIDE = {"spacing_mm": (16, 19, 5)}


@pytest.mark.parametrize(
    ("attributes", "ignored"),
    [
        ({"BodyPartExamined": "KNEE"}, "other_body_part"),
        ({"BodyPartExamined": "ABDOMEN", "geometry": WIDE}, "other_body_part"),
        ({"BodyPartExamined": "LSPINE"}, "other_body_part"),
        ({"BodyPartExamined": None, "StudyDescription": "MRT Schädel"}, "other_body_part"),
        ({"BodyPartExamined": None, "ReceiveCoilName": "HeadNeck_64"}, "other_body_part"),
        ({"SOPClassUID": CTImageStorage}, "not_mr"),
        ({"BodyPartExamined": None}, None),
        ({"BodyPartExamined": "ABDOMEN"}, None),
        ({"BodyPartExamined": "HIP"}, None),
        ({"BodyPartExamined": None, "StudyDescription": "MR Abdomen"}, None),
        ({"BodyPartExamined": "PELVIS", "StudyDescription": "brain and body"}, None),
        ({"BodyPartExamined": "SPINE", "StudyDescription": "RM PRÓSTATA"}, None),
        ({"BodyPartExamined": None, "StudyDescription": "前立腺", "ReceiveCoilName": "Head"}, None),
    ],
)
def test_other_exams_are_ignored(attributes, ignored):
    plan = Study(t2(**attributes), dwi(**attributes)).plan
    assert (plan.ignored and plan.ignored.code, len(plan.attempts), plan.awaited) == (
        ignored,
        not ignored,
        None,
    )


def test_a_later_series_or_a_request_reverses_it():
    head = t2(BodyPartExamined="HEAD")
    assert Study(head).plan.ignored and Study(t2(BodyPartExamined="HIP")).plan.ignored
    assert Study(head, dwi()).pairs == [(3, 2, "adc")]
    assert Study(head, dwi(BodyPartExamined="HEAD"), assess_anyway=True).pairs == [(3, 2, "adc")]
