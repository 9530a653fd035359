"""Every release must open what each earlier one stored. `make_stored_data.py` adds an archive."""

import json
import shutil
from pathlib import Path

import pytest

from tests.harness.exams import new_exam
from tests.harness.service import Service


@pytest.fixture(params=sorted(Path(__file__).parent.glob("stored-*.tar.xz")), ids=lambda path: path.name)
def backup(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path / "backup", filter="data")
    return tmp_path / "backup"


def test_an_earlier_backup_is_restored_and_its_work_finished(backup, postgres, tmp_path):
    site = Service(tmp_path / "site", database_url=postgres.new_database(), retention_days=100_000)
    assert "not a complete backup" in site.command("restore", str(tmp_path)).stderr
    assert site.command("restore", str(backup)).stdout == "Restored 2 studies.\n"
    assert "in use" in site.command("restore", str(backup)).stderr
    finished, unfinished = json.loads((backup / "documents.json").read_text())
    with site:
        now = site.study(finished["study_instance_uid"])
        assert {name: now[name] for name in finished} == finished
        assert unfinished["state"] == "processing"
        assert (
            site.study(unfinished["study_instance_uid"])["assessments"][0]["displacement"]["local_p95_mm"] > 0
        )
        site.send((exam := new_exam(tmp_path)).images)
        assert site.study(exam.uid)["recommendation"] == "accept"
