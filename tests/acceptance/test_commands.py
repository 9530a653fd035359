"""assess, inspect, segment and send, as a user runs them."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from typer.testing import CliRunner

from prostate_qc.cli.main import app
from prostate_qc.dicom.mr_writer import save
from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.volume import Volume
from prostate_qc.simulation.phantom_exam import PhantomExam
from tests.harness import series as make
from tests.harness.system import PROSTATE_QC, free_port


def run(*arguments):
    """In this process, which spares each test the loading of torch."""
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module")
def exam():
    return PhantomExam()


def test_inspect_understands_every_vendor(data):
    for name, expected in json.loads((data / "vendors/expected.json").read_text()).items():
        (series,) = run("inspect", data / "vendors" / name, "--json")
        axis = expected["in_plane_phase_encoding_direction"]
        assert [series[key] for key in ("b_values", "rows", "columns", "slices", "phase_axis")] == [
            expected["expected_b_values"],
            expected.get("tile_rows", expected["rows"]),
            expected.get("tile_columns", expected["columns"]),
            expected["slice_positions"],
            axis and axis[:3].lower(),
        ], name
        assert series["role"] == ("dwi" if series["b_values"] else "adc" if "adc" in name else "other"), name


def test_inspect_follows_the_rules_of_the_scanner(tmp_path):
    save(make.t2() + make.dwi(), tmp_path / "exam")
    config = tmp_path / "site.toml"
    config.write_text(
        '[scanners.MR1]\nstation_names = ["phantom"]\nrules = [{description = "t2*", role = "other"}]\n'
    )
    assert "DWI series 3, T2 series 2" in run("inspect", tmp_path / "exam")
    assert "DWI series 3, T2 none" in run("inspect", tmp_path / "exam", "--config", config)


def test_assess_reports_every_study_and_writes_its_maps(exam, tmp_path):
    t2 = exam.t2()
    shifted = exam.dwi(bulk_mm=4, repeat=1)
    save(t2 + exam.dwi(9) + shifted, tmp_path / "in/a")
    save(make.dwi(exam=replace(exam, patient_id="OTHER")), tmp_path / "in/b")
    (tmp_path / "in/notes.txt").write_text("not DICOM")
    command = [PROSTATE_QC, "assess", tmp_path / "in", "--json", "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    study, other = json.loads(done.stdout)
    assert "notes.txt" in done.stderr
    assert (other["recommendation"], other["reasons"][0]["code"]) == ("cannot_assess", "no_t2")
    assert [each["recommendation"] for each in study["assessments"]] == ["rescan", "accept"]
    assert study["recommendation"] == "accept" and study["assessments"][0]["advice"]

    folder = tmp_path / "out" / shifted[0].SeriesInstanceUID
    assert Image.open(folder / "overlay.png").width > 500
    names = ("t2_gland", "dwi_gland", "displacement")
    t2_gland, dwi_gland, field = (Volume.from_itk(sitk.ReadImage(folder / f"{n}.nii.gz")) for n in names)
    truth = exam.scan().gland
    for volume in (t2_gland, dwi_gland, field):
        assert volume.grid.shape == truth.grid.shape
        np.testing.assert_allclose(volume.affine, truth.affine, atol=1e-3)
    assert dice(t2_gland.voxels > 0, truth.voxels > 0.5) > 0.8
    moved_mm = np.subtract(*(np.argwhere(v.voxels).mean(axis=0) for v in (dwi_gland, t2_gland)))[::-1]
    shift_mm = np.median(field.voxels[t2_gland.voxels > 0], axis=0)
    assert abs(shift_mm[1]) == pytest.approx(4, abs=1) and shift_mm[1] * moved_mm[1] > 0


def test_volumes_are_assessed_and_segmented(exam, tmp_path):
    scan = exam.scan()
    sitk.WriteImage(sitk.DICOMOrient(scan.t2.to_itk(), "RAS"), tmp_path / "t2.mha")
    by_b = make.Study(exam.dwi(9)).diffusion().acquired
    sitk.WriteImage(sitk.JoinSeries([by_b[800].to_itk(), by_b[50].to_itk()]), tmp_path / "dwi.nii.gz")

    pair = ["--t2", tmp_path / "t2.mha", "--dwi", tmp_path / "dwi.nii.gz", "--phase-axis", "col"]
    (study,) = run("assess", *pair, "--json", "--out", tmp_path)
    (attempt,) = study["assessments"]
    assert (study["recommendation"], attempt["phase_direction"]) == ("rescan", "anterior-posterior")
    assert (tmp_path / attempt["dwi_series_uid"] / "displacement.nii.gz").exists()

    text = run("assess", *pair, "--contrast", "800,50")
    assert "The warp is measured on b=50." in text
    assert all(check["label"] in text for scan in [attempt, *study["t2_checks"]] for check in scan["checks"])

    run("segment", tmp_path / "t2.mha", tmp_path / "mask.nrrd")
    mask, image = (sitk.ReadImage(tmp_path / name) for name in ("mask.nrrd", "t2.mha"))
    assert mask.GetSize() == image.GetSize() and mask.GetDirection() == pytest.approx(image.GetDirection())
    assert dice(sitk.GetArrayFromImage(sitk.DICOMOrient(mask, "LPS")) > 0, scan.gland.voxels > 0.5) > 0.8


def test_adc_and_calculated_images_alone_are_assessed_and_the_text_says_so(data, tmp_path):
    for source in data.glob("exams/ProstateX-0000/0[478]-*/*"):
        (tmp_path / f"{source.parent.name}{source.name}").symlink_to(source)
    assert "The warp is measured on ADC" in run("assess", tmp_path)


def test_send_pushes_a_folder(service, tmp_path):
    exam = PhantomExam()
    save(make.t2(exam=exam, BodyPartExamined="KNEE"), tmp_path)
    (tmp_path / "README").write_text("not DICOM")
    assert "Sent 14 objects" in run("send", tmp_path, "--port", service.dicom_port, "--calling-ae", "MR9")
    study = service.study(exam.study_uid)
    assert (study["scanner"], study["series"][0]["slices"]) == ("MR9", 14)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["assess", "nowhere"], "does not exist"),
        (["inspect", "junk"], "no readable DICOM"),
        (["assess", "--t2", "junk/a.nii", "--dwi", "junk/a.nii"], "not a readable"),
        (["assess", "exam", "--out", "junk/a.nii"], "takes a folder"),
        (["assess", "exam", "--scanner", "MR7"], "no scanner called"),
        (["segment", "junk/a.nii", "junk/a.nii"], "overwrite"),
        (["segment", "exam", "mask.nii"], "holds 2 MR series"),
        (["send", "exam", "--port", free_port()], "does not answer"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_bad_input_is_named(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(make.t2()[:1] + make.dwi()[:1], tmp_path / "exam")
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk/a.nii").write_text("junk")
    with pytest.raises(ProstateQCError, match=message):
        run(*arguments)
