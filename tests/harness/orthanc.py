"""A real PACS."""

import json
import subprocess
from contextlib import contextmanager

import httpx

from tests.harness.system import eventually, free_port, is_listening, require


@contextmanager
def orthanc(folder, dicom_port, **options):
    """Run Orthanc under the AE title PACS, and yield a client of its REST API."""
    http_port = free_port()
    settings = {"DicomAet": "PACS", "DicomPort": dicom_port, "HttpPort": http_port, "Plugins": []}
    settings |= {"StorageDirectory": str(folder / "orthanc"), "IndexDirectory": str(folder / "orthanc")}
    (folder / "orthanc.json").write_text(json.dumps(settings | {"SyncStorageArea": False} | options))
    with (
        subprocess.Popen([require("Orthanc"), folder / "orthanc.json"], stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{http_port}", trust_env=False, timeout=60) as api,
    ):
        try:
            eventually(lambda: is_listening(http_port))
            yield api
        finally:
            process.kill()
