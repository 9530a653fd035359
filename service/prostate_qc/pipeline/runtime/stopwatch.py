"""The time that a job has had. A deadline counts only this, so that a busy host cannot fail an exam."""

import time

import psutil


class Stopwatch:
    """Runs while a process computes or sleeps, and stands while it is paused or waits for a core or a disk.

    Threads that compute side by side count once. So on an idle host it keeps pace with the clock.
    """

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._began = self._read_at = time.monotonic()
        self._cpu_s = self._computed_s()
        self.own_s = 0.0

    @property
    def wall_s(self) -> float:
        return time.monotonic() - self._began

    def tick(self) -> None:
        """Add the time since the last tick to `own_s`, as far as it was the process's own."""
        read_at, cpu_s = time.monotonic(), self._computed_s()
        passed_s, computed_s = read_at - self._read_at, cpu_s - self._cpu_s
        is_asleep = not computed_s and self._process.status() == psutil.STATUS_SLEEPING
        self.own_s += passed_s if is_asleep else min(passed_s, computed_s)
        self._read_at, self._cpu_s = read_at, cpu_s

    def _computed_s(self) -> float:
        times = self._process.cpu_times()
        return times.user + times.system
