"""The image itself, without a Docker engine. Its name keeps it out of CI; run it as root with

    pytest tests/acceptance/check_image.py

It needs buildah, debootstrap and bubblewrap. PQC_TEST_IMAGE names a folder in which to keep the build.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pydicom
import pytest

from tests.harness.compose import ROOT, Composed
from tests.harness.service import ROLES
from tests.harness.system import require


class Contained(Composed):
    """Each role in the image's files, as the compose file confines it. Only the network is the host's."""

    def __init__(self, folder, build, database_url):
        config = json.loads((build / "image.json").read_text())["OCIv1"]["config"]
        super().__init__(folder, config["Entrypoint"][0], database_url)
        self.root, self.config = build / "root", config
        subprocess.run(["cp", "--archive", self.root / "data", self.data_dir], check=True)  # as a new volume
        (self.root / "site").mkdir(exist_ok=True)
        (backups := folder / "backups").mkdir()
        shutil.chown(backups, int(config["User"]))

    def environment(self, name):
        ours = {key: value for key, value in super().environment(name).items() if key.startswith("PQC_")}
        mounts = {key: self.services[name]["environment"][key] for key in ("PQC_CONFIG", "PQC_DATA_DIR")}
        return dict(each.split("=", 1) for each in self.config["Env"]) | {"HOME": "/home/pqc"} | ours | mounts

    def spawn(self, command, env):
        user = self.config["User"]
        confined = [require("bwrap"), "--ro-bind", self.root, "/", "--proc", "/proc", "--dev", "/dev"]
        confined += ["--perms", "1777", "--tmpfs", "/tmp", "--bind", self.data_dir, "/data"]
        confined += ["--ro-bind", self.folder / "site", "/site", "--bind", self.folder / "backups", "/mnt"]
        confined += ["--unshare-pid", "--unshare-ipc", "--die-with-parent"]
        confined += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs"]
        confined += ["--inh-caps=-all", "--bounding-set=-all", "env", f"--chdir={self.config['WorkingDir']}"]
        return super().spawn([*confined, *command], env)


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    build = Path(os.environ.get("PQC_TEST_IMAGE") or tmp_path_factory.mktemp("image"))
    subprocess.run([ROOT / "docker" / "build-without-daemon.sh", build], check=True)
    site = Contained(tmp_path_factory.mktemp("contained"), build, postgres.new_database())
    assert site.run("migrate", site.services["migrate"]["command"]) == 0, site.log.read_text()
    with site:
        yield site


def test_the_image_assesses_a_real_exam_and_backs_it_up(site, data):
    site.send(exam := data / "exams" / "ProstateX-0218")
    study = site.study(pydicom.dcmread(next(exam.rglob("*.dcm"))).StudyInstanceUID, wait=600)
    assert study["state"] == "assessed", site.log.read_text()
    assert study["assessments"][0]["displacement"]["local_p95_mm"] > 0
    picture = f"/api/v1/assessments/{study['assessments'][0]['id']}/overlay.png"
    for path in ("/", "/docs", "/static/swagger/swagger-ui-bundle.js", "/metrics", picture):
        assert site.http.get(path, follow_redirects=True).is_success, path
    assert site.run("migrate", ["backup", "/mnt/today"]) == 0
    assert site.run("migrate", ["backup", "--verify", "/mnt/today"]) == 0
    assert {path.stat().st_uid for path in site.data_dir.rglob("*")} == {10001}
    lines = [json.loads(line) for line in site.log.read_text().splitlines() if line.startswith("{")]
    assert {line["role"] for line in lines} == set(ROLES)
    assert [line for line in lines if line["level"] == "error"] == []
