import subprocess

import httpx

from tests.harness.system import PROSTATE_QC, eventually, free_port, is_listening


def test_the_demo_prints_both_verdicts_and_keeps_serving(tmp_path):
    port = free_port()
    command = [PROSTATE_QC, "demo", f"--dicom-port={free_port()}", f"--http-port={port}"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := demo.stdout.readline()):
                printed += line
            assert "clean phantom: accept" in printed
            assert "distorted phantom: rescan" in printed
            token = printed.partition("this token: ")[2].split()[0]
            headers = {"Authorization": f"Bearer {token}"}
            assert (
                len(
                    httpx.get(
                        f"http://127.0.0.1:{port}/api/v1/studies", headers=headers, trust_env=False
                    ).json()
                )
                == 2
            )
        finally:
            demo.terminate()
    eventually(lambda: not is_listening(port))
