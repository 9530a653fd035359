"""The commands that rebuild and measure a bundle, at token sizes, on a site's list of phantom cases."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from prostate_qc.cli.main import app
from prostate_qc.errors import ProstateQCError
from prostate_qc.evaluation.warp.guards import GUARDS
from prostate_qc.evaluation.warp.trials import Trial, TrialLog
from prostate_qc.imaging.files import write_mask
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, bundle_version
from prostate_qc.measure.models import Models
from prostate_qc.measure.unet import conv
from prostate_qc.measure.warp.local_warp import LocalWarp
from prostate_qc.simulation.fields import Family
from prostate_qc.simulation.phantom import Pelvis
from prostate_qc.simulation.phantom_exam import PhantomExam
from prostate_qc.simulation.simulator import EXAM_GRID, Exam, Warp
from prostate_qc.training import loop
from prostate_qc.training.cases import read_cases, split
from prostate_qc.training.patients import Learned


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for seed in (1, 2):
        scan = Pelvis(seed).scan(EXAM_GRID)
        sitk.WriteImage(scan.t2.to_itk(), folder / f"{seed}.mha")
        write_mask(scan.gland, EXAM_GRID, folder / f"{seed}-mask.mha")
    (folder / "cases.csv").write_text("Patient;Image;Mask\nA;1.mha;1-mask.mha\nB;2.mha;2-mask.mha\n")
    return folder / "cases.csv"


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("model", ["segmenter", "displacement"])
def test_training_goes_on_from_given_weights(cases, tmp_path, model):
    bundle = shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle")
    start = DEFAULT_BUNDLE / f"{model}.safetensors"
    run("train", model, cases, "--out", bundle, "--start", start, "--steps", 2, "--batch", 1, "--rate", 0.01)
    before, after = load_file(start), load_file(bundle / start.name)
    assert 0 < max(float((after[name] - before[name]).abs().max()) for name in before) < 0.01
    assert bundle_version(bundle) != bundle_version(DEFAULT_BUNDLE)
    learned = Learned.of(bundle / start.name)
    assert learned.complete
    assert [patient in learned for patient in ("A", "promise12-00", "ProstateX-0218")] == [True, True, False]


def test_a_folder_of_unlabelled_exams_is_enough_to_train_on(tmp_path):
    PhantomExam(seed=4, patient_id="MRN-4711").write(tmp_path / "exams")
    run(
        "train",
        "displacement",
        "--exams",
        tmp_path / "exams",
        "--out",
        tmp_path / "b",
        "--steps",
        2,
        "--batch",
        1,
    )
    assert "MRN-4711" in Learned.of(tmp_path / "b" / "displacement.safetensors")
    assert "MRN-4711" not in (tmp_path / "b" / "patients.json").read_text()
    assert Models(tmp_path / "b").version != bundle_version(DEFAULT_BUNDLE)


@pytest.mark.parametrize("what", ["segmenter", "distortion"])
def test_a_patient_who_was_trained_on_is_never_called_held_out(data, what):
    with pytest.raises(ProstateQCError, match="are not held out"):
        run("evaluate", what, data / "glands" / "cases.csv", "--fold", 0)


def test_a_stopped_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY", 2)

    def train(checkpoint, stop_at=None):
        torch.manual_seed(0)
        network = conv(12, 12, (1, 1, 1))

        def losses(rng):
            return {"size": network(torch.tensor(rng.random((1, 12, 2, 2, 2))).float()).square().mean()}

        def stop(step):
            if step == stop_at:
                raise KeyboardInterrupt
            steps.append(step)

        steps = []
        loop.fit(network, losses, loop.Schedule(6, 1, 0.1), tmp_path / checkpoint, stop)
        return network.weight, steps

    with pytest.raises(KeyboardInterrupt):
        train("broken", stop_at=5)
    (resumed, steps), (unbroken, _) = train("broken"), train("unbroken")
    assert steps == [4, 5]
    assert torch.equal(resumed, unbroken)


def test_no_patient_is_on_both_sides_of_a_fold(data):
    cases = read_cases(data / "glands" / "cases.csv")
    sides = [[{case.patient for case in side} for side in split(cases, fold)] for fold in range(4)]
    assert all(trained and unseen and not trained & unseen for trained, unseen in sides)
    assert set().union(*(unseen for _, unseen in sides)) == {case.patient for case in cases}


def test_the_simulators_truth_has_the_size_asked_for_whatever_the_motion(cases):
    exam = Exam(read_cases(cases)[0].anatomy(), np.random.default_rng(0), Warp(Family.SHIM, 6), motion=2)
    truth = LocalWarp.of(exam.displacement, exam.gland, np.eye(3)[exam.phase_direction.axis])
    assert truth.p95_mm == pytest.approx(6, rel=0.05)


def test_evaluate_reports_dice_and_verdicts(cases, tmp_path, monkeypatch):
    monkeypatch.setitem(GUARDS, "12 mm shift", replace(GUARDS["12 mm shift"], share=1))
    assert "| t2 | drawn by people | 2 | 0.9" in run("evaluate", "segmenter", cases)
    report = run("evaluate", "distortion", cases, "--trials", 6, "--work", tmp_path)
    assert "### Synthesised DWI, 2 patients, held out: absolute error" in report
    assert "| DWI is noise | 1 | 0 | 0 | 0 | 1 |" in report
    assert "| 12 mm shift | 1 | 0 | 1 | 0 | 0 |" in report


def test_trials_are_resumed_only_for_the_same_patients(cases, tmp_path):
    def trials(models, anatomy, done):
        ran.append(done)
        return [Trial(patient=anatomy.patient, phase_direction="left-right")] * (2 - done)

    ran, log = [], TrialLog(tmp_path, SimpleNamespace(version="1"))
    first, second = (case.anatomy() for case in read_cases(cases))
    log.run(trials, 2, first)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert len(log.run(trials, 2, first)) == 2
    log.run(trials, 2, replace(second, patient=first.patient))
    assert ran == [0, 1, 0]
