"""Programs, ports and patience."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROSTATE_QC = str(Path(sys.executable).with_name("prostate-qc"))
_handed_out = set()


def require(program):
    """The path of a system program. Python environments are passed over: pynetdicom has a storescu too."""
    folders = [folder for folder in os.get_exec_path() if not Path(folder, "prostate-qc").exists()]
    folders += ["/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    path = shutil.which(program, path=os.pathsep.join(folders))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def free_port():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def eventually(probe, timeout_s=120, interval_s=0.1):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + timeout_s
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still {value!r} after {timeout_s} s")
        time.sleep(interval_s)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def certificate(folder, name):
    """The paths of a new self-signed certificate for 127.0.0.1, and of its key."""
    paths = str(folder / f"{name}.crt"), str(folder / f"{name}.key")
    command = [require("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout", paths[1]]
    subprocess.run(command, check=True, capture_output=True)
    return paths
