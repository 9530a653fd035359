import pytest

from prostate_qc.plan.identity import plain_name
from tests.harness.series import Study, dwi, t2


@pytest.mark.parametrize("spelling", ["phantom^one", "PHANTOM^ONE^^^", " Phantom ^ One ", "PHANTOM^ONE^=="])
def test_case_and_padding_make_no_other_name(spelling):
    assert plain_name(spelling) == plain_name("PHANTOM^ONE") != plain_name("PHANTOM^ONE^B")


def test_only_the_names_on_scans_hold_a_study_but_every_conflict_is_named():
    localizer = t2(
        1, PatientName="PHANTOM^OTHER", AccessionNumber="A2", SeriesDescription="localizer", EchoTime=2
    )
    plan = Study(localizer, t2(AccessionNumber="A1"), dwi(AccessionNumber="")).plan
    assert [note.code for note in plan.conflicts] == ["name_conflict", "accession_conflict"]
    assert not plan.is_unconfirmed([])
    plan = Study(t2(), dwi(PatientName="PHANTOM^OTHER")).plan
    assert plan.is_unconfirmed([]) and not plan.is_unconfirmed(["phantom^small", "phantom^other"])
