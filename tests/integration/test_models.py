"""The bundled models and the policy on real exams, clean and spoilt in known ways."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from prostate_qc.assess.criteria import default_criteria
from prostate_qc.assess.policy import judge
from prostate_qc.errors import UnusableImage
from prostate_qc.evaluation.trials import real_trials
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.pair import prepare_pair
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.models import Models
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


def moved(volume, by_mm):
    affine = volume.affine.copy()
    affine[:3, 3] += by_mm
    return Volume(volume.voxels, affine)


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


def test_a_large_uniform_shift_is_for_review(exam, finding):
    result = finding(moved(exam.low, [15, 0, 0]))
    assert (result.recommendation, codes(result), result.cause) == ("review", ["bulk_shift"], "motion")
    assert result.displacement.bulk_shift_mm == pytest.approx(15, abs=2.5)


def test_a_stack_that_misses_the_apex_is_not_accepted(exam, gland, finding):
    first = int(exam.low.grid.to_index(centre_mm(gland))[2]) - 1
    result = finding(moved(Volume(exam.low.voxels[first:], exam.low.affine), first * exam.low.affine[:3, 2]))
    assert (result.recommendation, result.cause) == ("rescan", "coverage")


@pytest.mark.parametrize("factor", [0.05, 3])
def test_a_lesion_sized_void_or_pile_up_is_not_accepted(exam, gland, finding, factor):
    assert "signal_fault" in codes(
        finding(with_patch(exam.low, centre_mm(gland) + np.array([8, 8, 0]), 6, factor))
    )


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
