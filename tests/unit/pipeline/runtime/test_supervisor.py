import subprocess
import sys


def test_what_every_role_is_forked_from_loads_no_imaging_library():
    """Each would count five times in the memory of `serve`."""
    code = "import sys, prostate_qc.cli.main, prostate_qc.pipeline.runtime.supervisor; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "pydicom", "SimpleITK", "fastapi"}.isdisjoint(loaded)
