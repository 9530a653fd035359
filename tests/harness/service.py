"""The product as its users run it: `prostate-qc serve`, fed by DCMTK's storescu and read over HTTP."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil
from pydicom import Dataset

from prostate_qc.settings import Settings
from prostate_qc.store.database import Store
from tests.harness.system import PROSTATE_QC, eventually, free_port, require

ROLES = ("listener", "preprocess", "inference", "api")


class Service:
    """Keywords are settings. Each of `roles` is a process; by default one `serve` runs them all."""

    token = "a-token-for-tests-0123456789abcdef"

    def __init__(self, folder, *, roles=(None,), program=PROSTATE_QC, env=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "serve.log"
        self.settings = {
            "data_dir": str(self.folder / "data"),
            "dicom_port": free_port(),
            "http_port": free_port(),
            "api_token": self.token,
            "min_free_mb": 100,
        } | settings
        self.data_dir = Path(self.settings["data_dir"])
        self.dicom_port = self.settings["dicom_port"]
        self.url = f"http://127.0.0.1:{self.settings['http_port']}"
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, timeout=90, trust_env=False
        )
        self.roles, self.program, self.extra_env = roles, program, env or {}
        self.processes = {}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self.http.close()

    @cached_property
    def store(self):
        return Store(Settings(**self.settings))

    @property
    def env(self):
        ours = {
            f"PQC_{name.upper()}": json.dumps(value) if isinstance(value, dict) else str(value)
            for name, value in self.settings.items()
        }
        return {k: v for k, v in os.environ.items() if not k.startswith("PQC_")} | ours | self.extra_env

    def start(self):
        for role in self.roles:
            self.launch(role)
        self.wait_until_ready()

    def launch(self, role, name=None):
        command = [self.program, "serve", *(["--role", role] if role else [])]
        self.processes[name or role] = self.spawn(command, self.env)

    def spawn(self, command, env):
        with self.log.open("ab") as log:
            return subprocess.Popen(
                command, env=env, cwd=self.folder, stdout=log, stderr=log, process_group=0
            )

    def readiness(self):
        """The probe's status, or None when the API is not there."""
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code

    def wait_until_ready(self):
        def is_ready():
            assert all(process.poll() is None for process in self.processes.values()), self.log.read_text()
            return self.readiness() == 200

        eventually(is_ready, timeout_s=240, interval_s=0.25)

    def kill(self, name):
        """SIGKILL a role with all that it started, as when its container dies."""
        process = self.processes.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def stop(self):
        for process in self.processes.values():
            process.terminate()
        for name, process in list(self.processes.items()):
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            self.kill(name)

    def family(self):
        """Every process of the service."""
        parents = [psutil.Process(process.pid) for process in self.processes.values()]
        return [member for parent in parents for member in (parent, *parent.children(recursive=True))]

    def command(self, *args):
        """Run another `prostate-qc` command under the same settings."""
        return subprocess.run(
            [self.program, *args], env=self.env, cwd=self.folder, capture_output=True, text=True
        )

    def send(self, objects, calling_ae="MR1", *, implicit=False, options=(), check=True):
        """Push a folder, or a list of folders, files or datasets, in one association."""
        with tempfile.TemporaryDirectory() as scratch:
            paths = []
            for index, item in enumerate([objects] if isinstance(objects, Path) else objects):
                paths.append(Path(scratch, f"{index}.dcm") if isinstance(item, Dataset) else item)
                if isinstance(item, Dataset):
                    item.save_as(paths[-1], enforce_file_format=True)
            command = [
                require("storescu"),
                "-v",
                "-R",
                "+sd",
                "+r",
                "-aet",
                calling_ae,
                "-aec",
                "PROSTATE_QC",
            ]
            command += [*(["-xi"] if implicit else []), *options, "127.0.0.1", str(self.dicom_port), *paths]
            run = subprocess.run(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
            )
        assert run.returncode == 0 or not check, run.stdout[-2000:]
        return run

    def study(self, uid, **params):
        """The study's document, once nothing is in progress; `wait=0` for the present one."""
        response = self.http.get(f"/api/v1/studies/{uid}", params={"wait": 60} | params)
        assert response.status_code == 200, response.text
        return response.json()

    def study_when(self, uid, condition, timeout_s=120, **params):
        """The first of the study's documents that meets `condition`."""
        return eventually(lambda: condition(found := self.study(uid, wait=0, **params)) and found, timeout_s)

    def metric(self, name):
        """One line of /metrics, such as `pqc_refusals_total{reason="disk_full"}`; 0 if absent."""
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.rpartition(" ")[0] == name)
