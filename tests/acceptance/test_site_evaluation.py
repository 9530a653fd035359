"""`evaluate` on what a site brings: graded factors or images, and reference fields."""

import re
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from PIL import Image
from typer.testing import CliRunner

from prostate_qc.cli.main import app
from prostate_qc.evaluation.autoiq_report import net_benefit
from prostate_qc.evaluation.few_shot_report import VARIANTS, metrics
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE
from prostate_qc.simulation.fields import Family, distort, draw_field
from prostate_qc.simulation.phantom import Pelvis
from prostate_qc.simulation.scene import Scene

GRID = Grid.around(np.zeros(3), np.eye(3), np.array([1.25, 1.25, 3.0]), (22, 128, 128))
TINY_RECIPE = """
epochs = 1
episodes_per_epoch = 2
shots = 1
queries = 1
cases = 8
field_weight = 1
similarity_weight = 1
[architecture]
width = 2
spacing_mm = [6, 6, 12]
shape = [4, 16, 16]
stem_stride = [1, 2, 2]
stem_pool = false
outline = true
"""


def run(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False).stdout


def save(folder, **volumes):
    for name, volume in volumes.items():
        sitk.WriteImage(volume.to_itk(), folder / f"{name}.mha")


def figures(report, first_cell):
    """The leading number of each cell, in the last row that starts with `first_cell`."""
    row = re.findall(rf"^\| {first_cell} (.*)", report, re.MULTILINE)[-1]
    return [float(number) for number in re.findall(r"\| ([\d.e-]+)", row)]


@pytest.fixture(scope="module")
def warped(tmp_path_factory):
    """A phantom under a 7 mm warp along y, with that field as a shift in Hz and as vectors."""
    folder, scan = tmp_path_factory.mktemp("warped"), Pelvis(0, 45).scan(GRID, [50])
    scene = Scene(GRID, torch.from_numpy(scan.gland.voxels), np.random.default_rng(0))
    field = draw_field(scene, Family.SHIM, 7)
    shift = field.shift_mm.numpy()
    hertz, vectors = (
        Volume(shift * 20, GRID.affine),
        Volume(shift[..., None] * np.float32([0, 1, 0]), GRID.affine),
    )
    blank = Volume(shift * 0, GRID.affine)
    save(folder, t2=scan.t2, dwi=distort(scan.dwi[50], field, 1), hertz=hertz, vectors=vectors, blank=blank)
    return folder


def test_the_autoiq_protocol_on_factors_and_images(warped, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        f"P{index // 2},{int(severe)},{rng.normal(0.5, 0.1)},{rng.normal(2 + 3 * severe, 0.5)},,"
        for index in range(120)
        for severe in [index % 3 == 0]
    ]
    header = "patient,label,segmentation_factor,registration_factor_mm,t2,dwi"
    (warped / "graded.csv").write_text(
        "\n".join([header, *rows, "A,1,,,t2.mha,dwi.mha", "B,1,,,blank.mha,dwi.mha"])
    )
    report = run("evaluate", "autoiq", warped / "graded.csv", "--out", tmp_path)
    assert "121 scans (41 severe) of 61 patients" in report
    assert "unmeasurable: 1 scans, 1 of them severe" in report
    assert (
        figures(report, "Registration factor, mm")[-1]
        < 1e-10
        < 0.01
        < figures(report, "Segmentation factor")[-1]
    )
    assert figures(report, "segmentation")[-1] < 0.75 < 0.9 < figures(report, "ensemble")[-1]
    for plot in ("calibration.png", "decision_curve.png"):
        assert np.asarray(Image.open(tmp_path / plot)).std() > 0


def test_the_error_against_reference_fields(warped):
    rows = [
        "A,t2.mha,dwi.mha,col,vectors.mha,",
        "A,t2.mha,dwi.mha,col,hertz.mha,0.05",
        "B,t2.mha,dwi.mha,col,hertz.mha,-0.05",
    ]
    (warped / "fields.csv").write_text("\n".join(["patient,t2,dwi,phase_axis,field,mm_per_unit", *rows]))
    report = run("evaluate", "fields", warped / "fields.csv")
    vectors, hertz, wrong_polarity = (figures(report, line) for line in (2, 3, 4))
    assert vectors == pytest.approx(hertz, abs=0.011)
    assert vectors[0] == pytest.approx(7, abs=1)
    assert vectors[-1] < 2.5 < 8 < wrong_polarity[-1]


def test_net_benefit_and_the_few_shot_metrics_against_hand_counts():
    worse, probability = np.repeat([False, True], 5), np.array([1, 2, 3, 4.5, 8, 2.5, 4, 6, 7, 9]) / 10
    assert net_benefit(worse, probability, np.array([0.2, 0.5])) == pytest.approx([0.5 - 0.4 / 4, 0.3 - 0.1])
    assert metrics(worse, probability) == pytest.approx([70, 60, 60, 72])


def test_the_few_shot_commands_run_from_a_csv_of_cases(tmp_path):
    for seed in range(5):
        scan = Pelvis(seed).scan(Grid.around(np.zeros(3), np.eye(3), np.array([2.0, 2, 3]), (24, 64, 64)))
        save(tmp_path, **{f"t2_{seed}": scan.t2, f"gland_{seed}": scan.gland})
    rows = [f"t2_{seed}.mha,gland_{seed}.mha,P{seed}" for seed in range(5)]
    (tmp_path / "cases.csv").write_text("\n".join(["image,mask,patient", *rows]))
    (tmp_path / "recipe.toml").write_text(TINY_RECIPE)
    common = [tmp_path / "cases.csv", "--fold", 0, "--work", tmp_path / "work"]
    recipe, poses = ["--recipe", tmp_path / "recipe.toml"], ["--poses", 5]

    shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle")
    run("train", "protonet", *common, *recipe, "--out", tmp_path / "bundle")
    report = run("evaluate", "few-shot", *common, *poses, "--bundle", tmp_path / "bundle")
    assert "| Distortion (40 scans, 2 patients) | 5 per class |" in report
    comparison = run("evaluate", "ablations", *common, *poses, *recipe, "--seeds", 1)
    assert all(len(figures(comparison, name)) == 4 for name in VARIANTS)
