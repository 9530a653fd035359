"""The bundled models and the policy on real exams, clean and spoilt in known ways."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from prostate_qc.assess.criteria import default_criteria
from prostate_qc.assess.policy import judge
from prostate_qc.checks.warp.warp import CLEARER
from prostate_qc.errors import UnusableImage
from prostate_qc.evaluation.warp.real import real_trials
from prostate_qc.imaging.contrast import Contrast
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.files import read_volume
from prostate_qc.imaging.pair import Pair, highest, prepare_pair, prepare_t2
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.models import Models
from prostate_qc.measure.warp.added_warp import AddedWarp
from prostate_qc.simulation.fields import Family
from prostate_qc.simulation.phantom import Pelvis
from prostate_qc.simulation.real_exams import read_exams
from prostate_qc.simulation.scanner import with_patch
from prostate_qc.simulation.simulator import EXAM_GRID, Warp


@pytest.fixture(scope="module")
def models():
    return Models(device="cpu")


@pytest.fixture(scope="module", params=["ProstateX-0000", "ProstateX-0218"])
def exam(request, data):
    return read_exams(data / "exams" / request.param)[0]


@pytest.fixture(scope="module")
def gland(models, exam):
    return models.find_gland(exam.t2)


@pytest.fixture(scope="module")
def finding(models, exam, gland):
    def assess(dwi, by=models):
        if isinstance(dwi, Volume):
            dwi = Diffusion(unlabelled=dwi, phase_direction=exam.phase_direction)
        return judge(by.measure(prepare_pair(exam.t2, dwi), gland)[0], [], default_criteria())

    return assess


def warped(exam, gland, family, size_mm):
    return exam.warped(gland, Warp(family, size_mm), np.random.default_rng(0))[0]


def centre_mm(gland):
    return gland.grid.to_patient(np.array(ndimage.center_of_mass(gland.voxels))[::-1])


def codes(result):
    return [reason.code for reason in result.reasons]


def test_the_real_dwi_is_accepted(exam, finding):
    assert finding(exam.dwi).recommendation == "accept"


@pytest.mark.parametrize("family", [Family.GAS, Family.IMPLANT, Family.SMOOTH])
def test_the_real_dwi_under_an_8_mm_warp_is_rescanned(exam, gland, finding, family):
    assert finding(warped(exam, gland, family, 8)).recommendation == "rescan"


def test_the_field_follows_an_added_warp(models, exam):
    (trial,) = real_trials(models, exam, [Warp(Family.SHIM, 6)], seed=0)
    assert trial.worst_fifth_mm < 1.2
    assert trial.read_mm == pytest.approx(trial.size_mm, rel=0.2)


def test_the_phase_axis_is_worked_out(exam, gland, finding):
    dwi = warped(exam, gland, Family.SMOOTH, 6)
    assert finding(replace(dwi, phase_direction=None)).phase_direction == finding(dwi).phase_direction


@pytest.mark.parametrize("is_along_phase", [True, False])
def test_a_large_shift_is_for_review_and_may_be_drift_only_along_the_phase_axis(
    exam, finding, is_along_phase
):
    direction = exam.phase_direction if is_along_phase else exam.phase_direction.other
    result = finding(exam.low.moved(15 * np.eye(3)[direction.axis]))
    assert (result.recommendation, codes(result), result.cause) == ("review", ["bulk_shift"], "motion")
    assert result.displacement.bulk_shift_mm == pytest.approx(
        15, abs=5
    )  # the scans have a shift of their own
    assert ("re-shim" in result.checks[0].step.text) is is_along_phase


def test_where_the_b_values_truly_disagree_the_worse_decides(exam, gland, finding):
    top = max(exam.dwi.acquired)
    acquired = exam.dwi.acquired | {top: warped(exam, gland, Family.SHIM, 8).acquired[top]}
    sound, result = finding(exam.dwi), finding(replace(exam.dwi, acquired=acquired))
    assert (result.recommendation, result.images_used) == ("rescan", f"b={top:g}")
    assert result.displacement.uncertainty_mm > 2 * sound.displacement.uncertainty_mm


def test_noise_widens_the_interval_and_does_not_shrink_the_reading(exam, gland, finding):
    low = warped(exam, gland, Family.SHIM, 6).acquired[min(exam.dwi.acquired)]
    sigma = np.median(low.voxels[gland.resampled(low.grid).voxels > 0.5]) / 3
    real, imaginary = np.random.default_rng(0).normal(0, sigma, (2, *low.voxels.shape)).astype(np.float32)
    noisy = Volume(np.hypot(low.voxels + real, imaginary), low.affine)
    before, after = finding(low).displacement, finding(noisy).displacement
    assert after.uncertainty_mm > 1.3 * before.uncertainty_mm
    assert after.local_p95_mm > before.local_p95_mm - 0.7


def test_the_contrast_of_a_bare_volume_is_worked_out(exam, gland):
    images = [exam.low, highest(exam.dwi, exam.low)[0], exam.dwi.adc]
    pairs = [prepare_pair(exam.t2, Diffusion(unlabelled=image)).identified(gland) for image in images]
    assert [pair.contrast for pair in pairs] == [Contrast.LOW_B, Contrast.HIGH_B, Contrast.ADC]


@pytest.mark.parametrize(("name", "contrast"), [("adc", Contrast.ADC), ("high_b", Contrast.HIGH_B)])
def test_a_real_tumour_is_neither_pile_up_nor_a_severe_warp(models, data, name, contrast):
    t2, image = (read_volume(data / "pairs" / "PICAI-10021" / f"{each}.nii.gz") for each in ("t2", name))
    pair = prepare_pair(prepare_t2(t2), Diffusion(unlabelled=image))
    result = judge(models.measure(pair, models.find_gland(pair.t2))[0], [], default_criteria())
    assert result.images_used.endswith(contrast)
    assert result.recommendation in ("accept", "review")
    assert "signal_fault" not in codes(result)
    assert (codes(result)[0] == "uncertain") == (result.checks[0].step is CLEARER)


def test_another_patients_dwi_cannot_be_assessed(data, exam, finding):
    (other,) = {"ProstateX-0000", "ProstateX-0218"} - {exam.patient}
    low = read_exams(data / "exams" / other)[0].low
    result = finding(low.moved(exam.low.grid.centre_mm - low.grid.centre_mm))
    assert (result.recommendation, codes(result)[0]) == ("cannot_assess", "dwi_mismatch")


def test_a_dipole_added_to_a_stored_pair_comes_back(models, exam, gland):
    pair = Pair.from_bytes(prepare_pair(exam.t2, exam.dwi).to_bytes())
    before = models.measure(pair, gland)[1]
    added = AddedWarp.behind_gland(pair, before, size_mm=6, seed=0)
    recovery = added.recovery(before, models.measure(added.pair, gland)[1])
    assert recovery.recovered_mm == pytest.approx(recovery.added_mm, rel=0.3)
    assert recovery.worst_fifth_mm < recovery.added_mm / 4


def test_a_stack_that_misses_the_apex_is_not_accepted(exam, gland, finding):
    first = int(exam.low.grid.to_index(centre_mm(gland))[2]) - 1
    result = finding(Volume(exam.low.voxels[first:], exam.low.affine).moved(first * exam.low.affine[:3, 2]))
    assert (result.recommendation, result.cause) == ("rescan", "coverage")


@pytest.mark.parametrize("factor", [0.05, 3])
def test_a_lesion_sized_void_or_pile_up_at_the_back_edge_is_found(models, exam, gland, finding, factor):
    outline = models.measure(prepare_pair(exam.t2, exam.dwi), gland)[1].dwi_gland
    middle = centre_mm(outline) + np.array([10, 0, 0])
    points = outline.grid.points_mm()[outline.voxels > 0.5]
    behind = points[np.linalg.norm((points - middle)[:, ::2], axis=1) < 2.5]
    spot_mm = behind[behind[:, 1].argmax()] - np.array([0, 3, 0])
    result = finding(with_patch(exam.low, spot_mm, 5, factor))
    (check,) = [check for check in result.checks if check.code == "signal_fault"]
    assert (check.status, result.recommendation) == ("marginal", "review")
    assert np.linalg.norm(check.place.point_mm - spot_mm) < 5


@pytest.mark.parametrize("level", [0, 100])
def test_a_blank_or_noise_cannot_be_assessed(exam, finding, level):
    noise = np.random.default_rng(0).rayleigh(size=exam.low.voxels.shape).astype(np.float32)
    assert finding(Volume(level * noise, exam.low.affine)).recommendation == "cannot_assess"


def test_a_pelvis_without_a_gland_gets_no_outline(models):
    with pytest.raises(UnusableImage, match="No prostate"):
        models.find_gland(Pelvis(0, gland_ml=0).scan(EXAM_GRID).t2)


def assert_alike(first, second):
    assert first.recommendation == second.recommendation
    assert first.displacement.local_p95_mm == pytest.approx(second.displacement.local_p95_mm, abs=0.1)


def test_precision_does_not_change_the_answer(exam, gland, finding, monkeypatch):
    dwi, results = warped(exam, gland, Family.GAS, 7), []
    for precision in (torch.float32, torch.bfloat16):
        monkeypatch.setattr(
            "prostate_qc.measure.device.fast_precision", lambda device, chosen=precision: chosen
        )
        results.append(finding(dwi))
    assert_alike(*results)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_the_gpu_agrees_with_the_cpu(exam, gland, finding):
    gpu = Models(device="cuda")
    assert np.sum(gpu.find_gland(exam.t2).voxels > 0.5) == pytest.approx(np.sum(gland.voxels > 0.5), rel=0.02)
    for dwi in (exam.dwi, warped(exam, gland, Family.GAS, 8)):
        assert_alike(finding(dwi), finding(dwi, gpu))
