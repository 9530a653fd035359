import pytest

from prostate_qc.dicom.parse import read_header
from prostate_qc.plan.attempts import plan_study
from prostate_qc.plan.numbering import console_numbers
from prostate_qc.simulation.phantom_exam import PhantomExam
from tests.harness.exams import encoded


@pytest.mark.parametrize(("is_head_first", "lowest"), [(False, 1), (True, 12)])
def test_slices_have_the_consoles_numbers_whichever_way_they_run(is_head_first, lowest):
    exam = PhantomExam(slices=12)
    t2, dwi = exam.t2(matrix=96), exam.dwi(b_values=(50, 800), matrix=64)
    for image in t2 if is_head_first else []:
        image.InstanceNumber = 13 - image.InstanceNumber
    (attempt,) = plan_study([read_header(encoded(image)) for image in t2 + dwi]).attempts
    number = console_numbers(attempt)
    assert [number(name, -16.5) for name in ("T2", "b=50", "b=800", "ADC")] == [lowest, 1, 13, None]
    assert number("T2", 30) is None
