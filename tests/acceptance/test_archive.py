"""A site's archive, from the zip to the report, and the Python API."""

import csv
import gzip
import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import psutil
import pytest
import SimpleITK as sitk
from playwright.sync_api import expect
from python_calamine import CalamineWorkbook

import prostate_qc
from prostate_qc.archive.layout import Outputs
from prostate_qc.archive.ledger import Ledger
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.dicom.mr_writer import save
from prostate_qc.errors import ProstateQCError
from prostate_qc.simulation.phantom_exam import PhantomExam
from tests.harness import series as make
from tests.harness.browser import chromium
from tests.harness.exams import encoded
from tests.harness.system import PROSTATE_QC, eventually

CLEAN = PhantomExam("Cleanphantom^Alpha", "00012345", "12E3456", "MR_A", datetime(2011, 7, 19, 9))
WARPED = PhantomExam("=Bentphantom^<i>Ökö", "H-77120", "AC-99887", "MR_B", datetime(2011, 8, 23, 9))
FILLERS = 26  # with the two above, more than a page of the report


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Two real exams in zips of their own, small ones that have only a DWI, a knee, and junk."""
    folder = tmp_path_factory.mktemp("source") / "Cleanphantom and others"
    folder.mkdir()
    for name, exam, warp_mm in [("Cleanphantom", CLEAN, 0), ("Bentphantom", WARPED, 9)]:
        images = make.edited(exam.t2() + exam.dwi(warp_mm), ProtocolName=f"for {name}")
        with zipfile.ZipFile(folder / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for number, image in enumerate([*images[1:], images[1]]):
                archive.writestr(f"DICOM/{number}", encoded(image))
        save(images[:1], folder / "strays")
    for number in range(FILLERS):
        exam = replace(make.EXAM, patient_id=f"SMALL-{number}", study_uid=f"1.2.826.{number}")
        images = make.dwi(exam=exam)[:3] if number else make.t2(exam=exam, BodyPartExamined="KNEE")[:3]
        save(images, folder / f"small/{number}")
    (folder / "Cleanphantom.dcm").write_bytes(b"junk")
    (folder / "notes.txt").write_text("words")
    return folder


def start(*arguments):
    command = [PROSTATE_QC, "assess", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def assess(*arguments):
    process = start(*arguments, "--json")
    printed, said = process.communicate()
    assert process.returncode == 0, said
    return json.loads(printed), said


def table(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig")))) if path.exists() else []


@pytest.fixture(scope="module")
def out(source, tmp_path_factory):
    """The outputs of a run that was killed after its first exam, and run again."""
    folder = tmp_path_factory.mktemp("out")
    process = start(source, "--out", folder, "--workers", 1)
    eventually(lambda: table(folder / "exams.csv"), interval_s=0.01)
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    assert not psutil.wait_procs(workers, 30)[1]
    first = table(folder / "exams.csv")[0]
    written = (folder / first["folder"] / "overlay.png").stat()

    _, said = assess(source, "--out", folder)
    assert re.search(r"Found 28 exams, of which \d+ assessed before", said) and " left\n" in said
    assert (folder / first["folder"] / "overlay.png").stat() == written
    return folder


def test_the_table_has_a_row_for_each_attempt_study_and_bad_file(out):
    rows = table(out / "exams.csv")
    by_patient = {row["patient_id"]: row for row in rows}
    assert len(rows) == len(by_patient) == FILLERS + 3
    clean, warped, junk = by_patient["00012345"], by_patient["H-77120"], by_patient[""]
    assert (clean["recommendation"], clean["scanner"], clean["scanned_at"][:11]) == (
        "accept",
        "MR_A",
        "2011-07-19T",
    )
    assert (warped["recommendation"], warped["warp_status"], warped["at_fault"]) == (
        "rescan",
        "fail",
        "DWI 3",
    )
    assert warped["warp"] == warped["local_p95_mm"] and warped["cause"] and warped["model_version"]
    assert warped["patient_name"].startswith("'=") and catalogue().keys() <= warped.keys()
    assert (by_patient["SMALL-0"]["state"], by_patient["SMALL-1"]["reason_codes"]) == ("ignored", "no_t2")
    assert (junk["source"], junk["reasons"]) == ("Cleanphantom.dcm", "It is no DICOM file.")

    header, *cells = CalamineWorkbook.from_path(out / "exams.xlsx").get_sheet_by_index(0).to_python()
    assert header == list(clean) and len(cells) == len(rows)
    book = dict(zip(header, cells[rows.index(clean)], strict=True))
    assert (book["patient_id"], book["accession_number"]) == ("00012345", "12E3456")
    assert book["scanned_at"] == datetime.fromisoformat(clean["scanned_at"])


def test_the_report_works_offline_on_a_phone(out):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800}, offline=True)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("requestfailed", lambda request: faults.append(request.url))
        page.goto((out / "index.html").as_uri())
        shown = page.locator(".exam:visible")
        expect(shown).to_have_count(25)
        expect(shown.first).to_contain_text("=Bentphantom <i>Ökö")
        shown.first.get_by_text("Every check", exact=True).click()
        expect(shown.first.locator("tr.fail").first).to_be_visible()
        shown.first.locator("img").first.evaluate("image => image.decode()")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        page.get_by_role("button", name="Next").first.click()
        expect(shown).to_have_count(3)
        page.get_by_label("Order").select_option("oldest")
        expect(shown.first).to_contain_text("Cleanphantom")
        page.get_by_role("link", name="2011-08").click()
        expect(shown).to_have_text([re.compile("Bentphantom")])
        page.goto(f"{(out / 'index.html').as_uri()}#fault=warp")
        expect(shown).to_have_text([re.compile("Bentphantom")])
        page.get_by_label("Search").fill("alpha")
        expect(page.get_by_text("No exam fits").first).to_be_visible()
    assert not faults


def test_only_what_has_changed_is_assessed_again(source, out, tmp_path):
    source, out = shutil.copytree(source, tmp_path / "source"), shutil.copytree(out, tmp_path / "source/out")
    assert "of which 28 assessed before" in assess(source, "--out", out)[1]
    assert len(table(out / "exams.csv")) == FILLERS + 3  # our own files are no bad ones

    (source / "Bentphantom.zip").unlink()
    next((source / "small/1").iterdir()).touch()
    assert "of which 26 assessed before" in assess(source, "--out", out)[1]

    (config := tmp_path / "strict.toml").write_text("[limits]\nacceptable_mm = 0.01\nsevere_mm = 0.02\n")
    studies, said = assess(source, "--out", out, "--config", config)
    assert "assessed before" not in said and "accept" not in {study["recommendation"] for study in studies}


def test_one_switch_leaves_every_identifier_out_of_every_output(source, out, tmp_path):
    studies, said = assess(source, "--out", tmp_path / "shared", "--deidentify", "--nifti")
    everything = [json.dumps(studies).encode(), said.encode()]
    for path in (tmp_path / "shared").rglob("*"):
        data = path.read_bytes() if path.is_file() else b""
        if path.suffix == ".xlsx":
            with zipfile.ZipFile(path) as book:
                data = b"".join(map(book.read, book.namelist()))
        everything += [path.name.encode(), gzip.decompress(data)[:352] if path.suffix == ".gz" else data]
    named = [row for row in table(out / "exams.csv") if row["patient_id"]]
    columns = ("patient_id", "accession_number", "study_instance_uid", "dwi_series_uid", "t2_series_uid")
    secrets = {row[column] for row in named for column in (*columns, "assessment_id")} - {""}
    secrets |= {"Cleanphantom", "Alpha", "Bentphantom", "2011-07-19", "2011-08-23", "small/"}
    assert not [secret for secret in secrets for data in everything if secret.encode() in data]

    key = {row["pseudonym"]: row for row in table(tmp_path / "shared-key.csv")}
    rows = table(tmp_path / "shared/exams.csv")
    (worst,) = (row for row in rows if row["recommendation"] == "rescan")
    assert (key[worst["study_instance_uid"]]["patient_id"], worst["scanned_at"]) == ("H-77120", "2011-08")
    assert key[rows[-1]["source"]]["source"] == "Cleanphantom.dcm"
    assert (tmp_path / "shared" / worst["folder"] / "dwi_b50_unwarped_for_research.nii.gz").exists()
    assert (tmp_path / "shared-key.csv").stat().st_mode & 0o077 == 0
    assert assess(source, "--out", tmp_path / "shared", "--deidentify")[0] == studies


def test_de_identified_results_share_no_folder_with_others(tmp_path):
    def take(name, deidentified):
        Ledger(Outputs.asked_for(tmp_path / name, deidentify=deidentified), print).close()

    take("named", False)
    take("shared", True)
    with pytest.raises(ProstateQCError, match="may name patients"):
        take("named", True)
    with pytest.raises(ProstateQCError, match="holds de-identified results"):
        take("shared", False)
    with pytest.raises(ProstateQCError, match="must lie outside"):
        Outputs.asked_for(tmp_path, key_file=tmp_path / "key.csv")


def test_an_exam_that_kills_its_worker_costs_no_other(source, tmp_path):
    process = start(source, "--out", tmp_path, "--workers", 1, "--json")
    eventually(lambda: table(tmp_path / "exams.csv"), interval_s=0.01)
    psutil.Process(process.pid).children()[0].kill()
    process.communicate()
    rows = table(tmp_path / "exams.csv")
    assert process.returncode == 0 and len(rows) == FILLERS + 3
    assert sum("The process that assessed it ended" in row["reasons"] for row in rows) == 1


def test_the_manual_s_python_example_runs(source, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for path in [source / "Cleanphantom.zip", source / "Bentphantom.zip", *(source / "strays").iterdir()]:
            archive.write(path, path.name)
    sitk.WriteImage(WARPED.scan().t2.to_itk(), tmp_path / "t2.nii.gz")
    for b_value, volume in make.Study(WARPED.dwi(9)).diffusion().acquired.items():
        sitk.WriteImage(volume.to_itk(), tmp_path / f"b{b_value:g}.nii.gz")
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    (tmp_path / "example.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    printed = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    assert "00012345 accept\n" in printed.stdout and "H-77120 rescan\n" in printed.stdout
    assert re.search(r"^rescan: the gland is warped by \d+\.\d mm", printed.stdout, re.MULTILINE)


def test_the_package_is_cheap_to_import_and_names_bad_input():
    loaded = subprocess.check_output([sys.executable, "-c", "import sys, prostate_qc; print(*sys.modules)"])
    assert not {b"numpy", b"pydantic"} & set(loaded.split())
    image = make.volume().to_itk()
    for dwi, message in [({}, "no image"), ({"high": image}, "not understood"), ([1], "not list")]:
        with pytest.raises(prostate_qc.ProstateQCError, match=message):
            prostate_qc.assess_volumes(image, dwi)
