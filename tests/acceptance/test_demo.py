import subprocess

import httpx

from tests.harness.system import PROSTATE_QC, eventually, free_port, is_listening


def test_the_demo_catches_a_bad_t2_before_its_dwi_and_keeps_serving(tmp_path):
    port = free_port()
    command = [PROSTATE_QC, "demo", f"--dicom-port={free_port()}", f"--http-port={port}"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := demo.stdout.readline()):
                printed += line
            clean, warned, distorted, ruined, repeated, _ = printed.strip().split("\n\n")
            assert clean.startswith("clean phantom: accept")
            assert warned.startswith("distorted phantom, T2 alone: accept")
            assert "ml of gas behind the gland" in warned
            assert distorted.startswith("distorted phantom: rescan")
            assert ruined.startswith("restless phantom, T2 alone: rescan")
            assert "keep still" in ruined
            assert repeated.startswith("restless phantom, T2 repeated and DWI: accept")
            headers = {"Authorization": f"Bearer {printed.partition('this token: ')[2].split()[0]}"}
            studies = httpx.get(f"http://127.0.0.1:{port}/api/v1/studies", headers=headers, trust_env=False)
            assert len(studies.json()) == 3
        finally:
            demo.terminate()
    eventually(lambda: not is_listening(port))
