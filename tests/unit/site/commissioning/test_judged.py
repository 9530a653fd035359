from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from prostate_qc.assess.criteria import default_criteria
from prostate_qc.assess.policy import judge
from prostate_qc.measure.measurements import Measurements
from prostate_qc.results import Displacement, Limits, Note
from prostate_qc.site.commissioning.judged import under

CRITERIA = default_criteria()
MM = st.floats(0.1, 12)


@given(MM, MM, MM, st.floats(0, 2), MM, st.floats(1, 2), st.booleans())
def test_figures_under_other_limits_come_to_what_the_policy_says(
    warp_mm, back_mm, shift_mm, doubt_mm, acceptable_mm, ratio, has_fault
):
    measured = Measurements(
        images_used="b=50",
        match=1,
        displacement=Displacement(
            local_p95_mm=warp_mm, posterior_p95_mm=back_mm, bulk_shift_mm=shift_mm, uncertainty_mm=doubt_mm
        ),
        segmentation_factor=0.01,
        registration_factor_mm=0.01,
        uncovered_fraction=0,
        signal_fault_ml=0,
    )
    faults = [Note(code="slice_missing", text="A slice is missing.")] * has_fault
    limits = Limits(acceptable_mm=acceptable_mm, severe_mm=ratio * acceptable_mm, bulk_shift_mm=6)
    anew = judge(measured, faults, replace(CRITERIA, limits=limits))
    assert under(judge(measured, faults, CRITERIA), limits)[0] == anew.recommendation
