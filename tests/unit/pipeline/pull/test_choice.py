import pytest

from prostate_qc.pipeline.pull.choice import series_to_move
from prostate_qc.pipeline.pull.search import ListedSeries
from prostate_qc.settings import RoleRule


def moved(names, rules=()):
    listed = [ListedSeries(str(at), "", "MR", name, "", "") for at, name in enumerate(names.split(","))]
    return ",".join(each.description for each in series_to_move(listed, rules))


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (
            "t2_loc,t2_tse_sag,t2_tse_tra,ep2d_diff,ep2d_diff_ADC,ep2d-MDDW_FA,tfl_3d PD ref,Twist_dyn",
            "ep2d_diff,ep2d_diff_ADC,t2_tse_sag,t2_tse_tra",
        ),
        ("3-Plane Loc,Ax T2 FRFSE,Ax FOCUS,Ax DISCO,Processed Images", "Ax FOCUS,Ax T2 FRFSE"),
        ("Survey,T2W_TSE,sb1400,dADC,e-THRIVE,Sub T2", "sb1400,dADC,T2W_TSE"),
        ("T1 axial,T2 axial,Prostata 3", "Prostata 3,T2 axial"),
        (",,", ",,"),
        ("T1 axial,T2 axial", ""),
        ("DWI,ADC", ""),
    ],
)
def test_the_t2s_and_the_diffusion_series_are_moved(names, chosen):
    assert moved(names) == chosen


def test_a_sites_rules_count():
    rules = [RoleRule(description="*research", role="other"), RoleRule(description="dyn 7", role="dwi")]
    assert moved("T2,DWI research,dyn 7", rules) == "dyn 7,T2"
