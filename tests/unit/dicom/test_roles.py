import pytest

from prostate_qc.settings import RoleRule
from tests.harness import series as make
from tests.harness.series import (
    TRACE,
    Study,
    dwi,
    t2,
)


def test_attributes_outrank_misleading_names():
    study = Study(t2(SeriesDescription="DWI ADC calc b1400"), dwi(SeriesDescription="T2 ADC calc DTI"))
    assert study.roles == ["t2", "dwi"] and study.pairs == [(3, 2, "adc")]


PROCESSED = ["DERIVED", "SECONDARY", "PROCESSED"]


@pytest.mark.parametrize(
    ("make_series", "role"),
    [
        (lambda: t2(EchoTime=10, RepetitionTime=600, SeriesDescription="T2"), "other"),
        (lambda: t2(EchoTime=None, RepetitionTime=None, SeriesDescription="Т2 аксиал"), "t2"),
        (lambda: t2(ScanningSequence=["SE", "IR"], InversionTime=200), "other"),
        (lambda: t2(ScanningSequence="RM", MRAcquisitionType="3D", SeriesDescription="横断"), "t2"),
        (lambda: t2(geometry={"tilt_degrees": 40}), "t2"),
        (lambda: t2(geometry={"tilt_degrees": 70}), "other"),
        (lambda: t2(geometry={"tilt_degrees": 90, "spacing_mm": (1, 1, 1)}, MRAcquisitionType="3D"), "t2"),
        (lambda: t2(geometry={"spacing_mm": (7, 8, 8)}), "other"),
        (lambda: t2(geometry={"spacing_mm": (0.5, 0.5, 3)}, DiffusionBValue=0.0, SeriesDescription=""), "t2"),
        (lambda: t2(DiffusionBValue=0.0, SeriesDescription=""), "dwi"),
        (lambda: make.joined(t2(EchoTime=12), t2()), "t2"),
        (lambda: make.joined(*(t2(EchoTime=echo) for echo in (30, 60, 90, 120))), "other"),
        (lambda: make.enhanced(t2()), "t2"),
        (lambda: t2(ImageType=["DERIVED", "PRIMARY"], SeriesDescription="T2 FA 120 sync exp"), "t2"),
        (lambda: t2(ScanningSequence="GR", SequenceName="tfl_b1map"), "other"),
        (lambda: dwi(3, [50], SeriesDescription="b50 for ADC calc"), "dwi"),
        (lambda: t2(ScanningSequence=["EP", "GR"], EchoTime=60), "other"),
        (lambda: dwi(3, [800], ImageType=PROCESSED, SeriesDescription=""), "adc"),
        (lambda: dwi(3, [800], ImageType=PROCESSED, SeriesDescription="Carte CDA diffusion"), "adc"),
        (lambda: dwi(3, [800], ImageType=PROCESSED, SeriesDescription="eADC"), "other"),
        (lambda: dwi(3, [1400], ImageType=PROCESSED, SeriesDescription="DWI Synthetic"), "calculated_dwi"),
        (lambda: dwi(3, [800], ImageType=["ORIGINAL", "PRIMARY", "ADC_UNSPECIFIED"]), "adc"),
        (lambda: dwi(3, [1400], ImageType=TRACE, SequenceName="*ep_b1400t", SeriesDescription="calc"), "dwi"),
    ],
)
def test_roles(make_series, role):
    assert Study(make_series()).roles == [role]


def test_a_site_can_overrule_the_choice():
    series = t2(1, SeriesDescription="T2 [alt] tra"), t2(2), dwi(3), dwi(4, SeriesDescription="Studie 7")
    rules = [RoleRule(description="t2 [ALT]*", role="t2"), RoleRule(description="studie ?", role="other")]
    assert Study(*series).pairs == [(3, 2, "adc"), (4, 2, "adc")]
    assert Study(*series, rules=rules).pairs == [(3, 1, "adc")]
