"""docker-compose.yml without Docker: each role's command and settings, run as a process."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.harness.service import ROLES, Service
from tests.harness.system import require

ROOT = Path(__file__).parents[2]
DOT_ENV = {
    "POSTGRES_PASSWORD": "chosen",
    "PQC_API_TOKEN": Service.token,
    "PQC_ALLOWED_SENDERS": "MR1@127.0.0.1",
}


def compose(*overrides, env=DOT_ENV):
    files = [f"--file=docker-compose{name}.yml" for name in ("", *overrides)]
    command = [require("docker-compose"), f"--env-file={os.devnull}", *files, "config", "--format=json"]
    run = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=True)
    return json.loads(run.stdout)["services"]


class Composed(Service):
    """Each role as its container would run it. Only ports, addresses and mounts differ."""

    def __init__(self, folder, program, database_url):
        super().__init__(folder, roles=ROLES, program=program, database_url=database_url)
        self.services = compose()
        shutil.copytree(ROOT / "docker" / "site", folder / "site")

    def environment(self, name):
        ours = self.env
        env = {key: value for key, value in ours.items() if not key.startswith("PQC_")}
        for key, value in self.services[name]["environment"].items():
            env[key] = value.replace("/site", f"{self.folder}/site").replace("0.0.0.0", "127.0.0.1")
        moved = ("PQC_DATA_DIR", "PQC_DATABASE_URL", "PQC_DICOM_PORT", "PQC_HTTP_PORT", "PQC_MIN_FREE_MB")
        return env | {key: ours[key] for key in moved}

    def launch(self, role, name=None):
        self.processes[name or role] = self.spawn(
            [self.program, *self.services[role]["command"]], self.environment(role)
        )

    def run(self, name, command):
        return self.spawn([self.program, *command], self.environment(name)).wait()

    def is_healthy(self, role):
        assert self.services[role]["healthcheck"]["test"][:2] == ["CMD", "prostate-qc"]
        return self.run(role, self.services[role]["healthcheck"]["test"][2:]) == 0
