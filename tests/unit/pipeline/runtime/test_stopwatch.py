import subprocess
import time

import psutil
import pytest

from prostate_qc.pipeline.runtime.stopwatch import Stopwatch
from tests.harness.system import eventually


@pytest.mark.parametrize("command", [["sleep", "600"], ["sh", "-c", "while :; do :; done"]])
def test_it_runs_for_a_hung_process_and_stands_for_one_that_gets_no_core(command):
    process = psutil.Popen(command, stdin=subprocess.DEVNULL)
    try:
        stopwatch = Stopwatch(process.pid)
        eventually(lambda: stopwatch.tick() or stopwatch.own_s > 0.1)
        process.suspend()
        eventually(lambda: process.status() == psutil.STATUS_STOPPED)
        stopwatch.tick()
        before = stopwatch.own_s
        time.sleep(0.2)
        stopwatch.tick()
        assert stopwatch.own_s == before < stopwatch.wall_s
    finally:
        process.kill()
        process.wait()
