import pytest

from prostate_qc.assess.policy import without_gland
from prostate_qc.results import Note, Remedy, Verdict
from tests.unit.assess.verdicts import AP, LR, codes, concluded, done, of_dwi

RESOLVE, NON_EPI = {"SequenceName": "*re_b50t"}, {"ScanningSequence": "SE"}
SEVERE = of_dwi(8)
NO_GLAND = done(without_gland(Verdict(reasons=[Note(code="no_gland", text="")])))


def advice(*attempts, **options):
    return codes(concluded(*attempts, **options).assessments[-1].advice)


def test_the_advice_names_the_series_and_the_phase_direction_to_leave():
    text = concluded(of_dwi(8, phase_direction=LR)).advice[1].text
    assert f"from {LR} to {AP}, then repeat series 3" in text


@pytest.mark.parametrize(
    ("attempts", "steps"),
    [
        ([of_dwi(1)], []),
        ([SEVERE], ["empty_rectum", "swap_phase"]),
        ([of_dwi(4)], ["empty_rectum", "swap_phase"]),
        ([of_dwi(8, cause="unclear")], ["reshim", "swap_phase"]),
        ([of_dwi(8, cause="implant")], ["refer_to_radiologist"]),
        ([of_dwi(bulk=15)], ["check_motion"]),
        ([of_dwi(uncovered_fraction=0.2)], ["extend_coverage"]),
        ([of_dwi(uncovered_fraction=0.2, faults=["cut_short"])], ["resend"]),
        ([of_dwi(8, faults=["missing_slice"])], ["empty_rectum", "swap_phase"]),
        ([NO_GLAND], ["check_gland"]),
        ([of_dwi(match=0.1)], ["check_images"]),
        ([SEVERE, SEVERE], ["swap_phase"]),
        ([SEVERE, of_dwi(8, phase_direction=LR)], ["empty_rectum"]),
        ([of_dwi(14), of_dwi(11), of_dwi(8, phase_direction=LR)], ["refer_to_radiologist"]),
        ([of_dwi(2), SEVERE], ["use_earlier"]),
    ],
)
def test_advice_fits_the_cause_and_what_was_tried(attempts, steps):
    assert advice(*attempts) == steps


def test_reshimming_is_no_answer_to_noise():
    (step,) = concluded(of_dwi(8, cause="unclear", failing="dwi_noise")).advice
    assert step.text.startswith("Repeat series 3: ") and "shim" not in step.text


@pytest.mark.parametrize(
    ("attributes", "steps"),
    [
        ({}, ["multi_shot", "non_epi"]),
        (RESOLVE, ["non_epi", "lower_field"]),
        (NON_EPI, ["lower_field"]),
        (NON_EPI | {"MagneticFieldStrength": 1.5}, ["refer_to_radiologist"]),
    ],
)
def test_no_readout_or_field_in_use_is_advised(attributes, steps):
    assert advice((of_dwi(8, cause="implant"), attributes), remedies=list(Remedy)) == steps


def test_it_stops_asking_after_two_repeats_without_gain():
    def after(*warps_mm):
        return advice(*map(of_dwi, warps_mm), remedies=list(Remedy))

    assert after(8, 8.4, 7.5) == ["refer_to_radiologist"]
    assert after(8, 8.4, 6) == ["swap_phase", "multi_shot"]


def test_only_what_the_scanner_has_is_advised():
    assert advice(SEVERE, remedies=[Remedy.NON_EPI]) == ["non_epi"]
    assert "antispasmodic" not in advice(of_dwi(bulk=15))
    assert "antispasmodic" in advice(of_dwi(bulk=15), remedies=[Remedy.ANTISPASMODIC])
