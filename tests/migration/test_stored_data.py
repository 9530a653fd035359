"""Every release must open, whole, what each earlier one stored. `make_stored_data.py` adds an archive."""

import json
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from prostate_qc.pipeline.jobs.progress import advance
from tests.harness.exams import new_exam
from tests.harness.service import Service
from tests.harness.system import eventually

HERE = Path(__file__).parent
# What an upgrade may change: a new model ends a validation, and has every set's scans embedded again.
LAPSING = {"validated", "version", "model_version", "review", "last_used_at"}


def unpacked(archive, folder):
    shutil.unpack_archive(archive, folder / "kept", filter="data")
    return folder / "kept"


def narrowed(now, then):
    """The present answer, less the fields that have been added since and those that lapse."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: narrowed(now.get(name), then[name]) for name in then.keys() - LAPSING}
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return list(map(narrowed, now, then))
    return now


def assert_holds(now, then):
    assert narrowed(now, then) == narrowed(then, then)


@pytest.mark.parametrize("form", ["data folder", "backup"])
@pytest.mark.parametrize("archive", sorted(HERE.glob("site-*.tar.xz")), ids=lambda path: path.name)
def test_an_earlier_site_opens_whole(archive, form, request, tmp_path):
    kept = unpacked(archive, tmp_path)
    judged = "distortion" if archive.name.startswith("site-0.1.") else "readability"
    reader, answers = json.loads((kept / "answers.json").read_text()).values()
    if form == "backup":
        database_url = request.getfixturevalue("postgres").new_database()
        site = Service(tmp_path / "site", database_url=database_url, retention_days=100_000)
        assert site.command("restore", str(kept / "backup")).stdout == "Restored 5 studies.\n"
    else:
        site = Service(tmp_path / "site", data_dir=str(kept / "data"), retention_days=100_000)
    with site:
        eventually(lambda: site.http.get("/api/v1/adaptations/1").json()["state"] == "active", timeout_s=120)
        for path, then in answers.items():
            assert_holds(site.http.get(f"/api/v1{path}").json(), then)
        studies = site.http.get("/api/v1/studies").json()
        for scan in (scan for study in studies for scan in study["assessments"]):
            assert scan["judged"] == judged
            picture = site.http.get(f"/api/v1/assessments/{scan['id']}/overlay.png").raise_for_status()
            assert np.asarray(Image.open(BytesIO(picture.content))).std() > 0
        as_reader = site.http.get("/api/v1/studies", headers={"Authorization": f"Bearer {reader}"}).json()
        assert {study["scanner"] for study in as_reader if study["recommendation"] is None} == {"MR2"}
        for page in ["/", "/studies", "/trends", f"/assessments/{studies[-1]['assessments'][0]['id']}"]:
            assert site.http.get(page, follow_redirects=True).status_code == 200

        advance(site.store, 1)  # planning a study again rewrites no verdict
        oldest = site.study(studies[-1]["study_instance_uid"])
        assert [(scan["id"], scan["reasons"], scan["judged"]) for scan in oldest["assessments"]] == [
            (scan["id"], scan["reasons"], judged) for scan in studies[-1]["assessments"]
        ]


def test_work_that_the_first_release_left_unfinished_is_finished(tmp_path):
    backup = unpacked(HERE / "stored-0.1.0.tar.xz", tmp_path)
    site = Service(tmp_path / "site", retention_days=100_000)
    assert "backup" in site.command("restore", str(tmp_path)).stderr
    assert site.command("restore", str(backup)).stdout == "Restored 2 studies.\n"
    assert "in use" in site.command("restore", str(backup)).stderr
    finished, unfinished = json.loads((backup / "documents.json").read_text())
    with site:
        assert_holds(site.study(finished["study_instance_uid"]), finished)
        assert unfinished["state"] == "processing"
        assert site.study(unfinished["study_instance_uid"])["assessments"][0]["judged"] == "readability"
        site.send((exam := new_exam(tmp_path)).images)
        assert site.study(exam.uid)["recommendation"] == "accept"
