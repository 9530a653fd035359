"""The checks of a T2, with the real networks, on the phantom and on a patient who was never trained on."""

import numpy as np
import pytest
from pydicom.sr.codedict import codes

from prostate_qc.assess.examiner import Examiner
from prostate_qc.checks.catalogue import checks_of, verify
from prostate_qc.checks.t2.evidence import T2Check
from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.files import read_volume
from prostate_qc.imaging.orientation import upright
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import Limits, ScanProtocol
from prostate_qc.settings import Settings
from prostate_qc.simulation.faults.t2 import T2_FAULTS, with_gas
from prostate_qc.simulation.phantom_exam import PhantomExam


@pytest.fixture(scope="module")
def examiner():
    return Examiner(Settings())


@pytest.fixture(scope="module")
def phantom():
    return PhantomExam().scan()


@pytest.fixture(scope="module")
def patient(data, examiner):
    image = upright(read_volume(data / "glands" / "ProstateX-0218_t2.nii.gz"))
    return image, examiner.t2(image)


def check_of(verdict, code):
    return next(check for check in verdict.checks if check.code == code)


def spoiled(image, gland, name):
    return T2_FAULTS[name].spoil(image, gland, T2_FAULTS[name].severities[-1], np.random.default_rng(0))


def test_every_check_has_a_dicom_code_and_a_fault_to_prove_it():
    checks = checks_of(T2Check)
    assert {check.dicom_code for check in checks} <= {*codes.cid6314.dir(), *codes.cid6315.dir()}
    assert {check.code for check in checks} == {fault.check for fault in T2_FAULTS.values()} | {"t2_gas"}
    for place, check in enumerate(checks):
        assert set(check.mimics) <= {later.code for later in checks[place + 1 :]}
    assert {point for check in checks for point in check.pi_qual} == {
        "t2_signal",
        "t2_structures",
        "t2_artefacts",
    }


def test_the_phantom_passes_every_check_with_no_advice(examiner, phantom):
    verdict = examiner.t2(phantom.t2).verdict
    assert verdict.recommendation == "accept"
    assert [(check.status, check.step) for check in verdict.checks] == [("pass", None)] * len(
        checks_of(T2Check)
    )


@pytest.mark.parametrize("name", T2_FAULTS)
def test_a_ruined_scan_is_to_be_repeated_for_its_own_fault(examiner, patient, name):
    image, sound = patient
    verdict = examiner.t2(spoiled(image, sound.gland, name)).verdict
    first = verdict.checks[0]
    assert (verdict.recommendation, verdict.reasons[0].code) == ("rescan", T2_FAULTS[name].check)
    assert (first.code, first.place.image) == (T2_FAULTS[name].check, "T2")
    assert first.step


@pytest.mark.parametrize("scale", [1e-3, 20])
def test_the_scale_of_the_values_changes_no_figure(examiner, patient, scale):
    image, sound = patient
    verdict = examiner.t2(Volume(image.voxels * scale, image.affine)).verdict
    assert verdict.recommendation == sound.verdict.recommendation == "accept"
    assert [check.value for check in verdict.checks] == pytest.approx(
        [check.value for check in sound.verdict.checks], abs=0.2
    )


def test_values_centred_on_zero_are_no_reason_to_scan_again(examiner, patient):
    image, _ = patient
    assert (
        examiner.t2(Volume(image.voxels - image.voxels.mean(), image.affine)).verdict.recommendation
        != "rescan"
    )


def test_a_dropped_slice_is_pointed_at_and_is_the_only_reason(examiner, phantom):
    voxels = phantom.t2.voxels.copy()
    voxels[9] = 0
    verdict = examiner.t2(Volume(voxels, phantom.t2.affine)).verdict
    assert [reason.code for reason in verdict.reasons] == ["t2_dropped_slice"]
    assert phantom.t2.grid.to_index(np.array(verdict.checks[0].place.point_mm))[2] == pytest.approx(9)


def test_a_move_towards_the_head_between_the_two_passes_is_a_stagger(examiner, patient):
    image, _ = patient
    voxels = image.voxels.copy()
    voxels[1:-1:2] = voxels[2::2]
    assert examiner.t2(Volume(voxels, image.affine)).verdict.reasons[0].code == "t2_stagger"


def test_a_sound_scan_without_a_gland_is_not_to_be_repeated_but_a_ruined_one_is(examiner, phantom):
    image = PhantomExam(gland_ml=0).scan().t2
    sound, ruined = (examiner.t2(each) for each in (image, spoiled(image, phantom.gland, "noise")))
    assert sound.gland is None
    assert (sound.verdict.recommendation, sound.verdict.reasons[0].code) == ("cannot_assess", "no_gland")
    assert ruined.verdict.recommendation == "rescan"
    assert "t2_noise" in [reason.code for reason in ruined.verdict.reasons]


@pytest.mark.parametrize("shape", [(1, 64, 64), (3, 2, 2), (3, 1, 300), (40, 9, 9)])
def test_a_scrap_of_a_scan_is_never_accepted(examiner, phantom, shape):
    voxels = np.random.default_rng(0).uniform(0, 100, shape).astype(np.float32)
    assert examiner.t2(Volume(voxels, phantom.t2.affine)).verdict.recommendation in (
        "rescan",
        "cannot_assess",
    )


def test_pixels_interpolated_from_coarse_ones_fail_whatever_the_site_sets(examiner, phantom):
    verdict = examiner.t2(phantom.t2, ScanProtocol(phase_pixel_mm=2.8)).verdict
    assert (verdict.recommendation, verdict.reasons[0].code) == ("rescan", "t2_resolution")
    verify(Limits(checks={"t2_resolution": {"fail": 7}}))
    with pytest.raises(ProstateQCError, match="t2_resolution"):
        verify(Limits(checks={"t2_resolution": {"fail": 15}}))


def test_gas_is_measured_and_warned_of_but_changes_no_verdict(examiner, phantom):
    image = with_gas(phantom.t2, phantom.gland, 15, np.random.default_rng(0))
    verdict = examiner.t2(image).verdict
    gas = check_of(verdict, "t2_gas")
    assert verdict.recommendation == "accept"
    assert gas.value == pytest.approx(15, abs=4)
    assert f"{gas.value:.0f} ml of gas" in gas.step.text
    assert 25 < gas.place.point_mm[1] < 50

    balloon = check_of(examiner.t2(image, ScanProtocol(endorectal_coil=True)).verdict, "t2_gas")
    assert (balloon.value, balloon.step) == (0, None)


def test_a_real_endorectal_coil_is_neither_gas_nor_a_dead_coil(examiner, data):
    verdict = examiner.t2(read_volume(data / "glands" / "promise12-10_t2.nii.gz")).verdict
    assert verdict.recommendation == "accept"
    assert check_of(verdict, "t2_gas").step is None
