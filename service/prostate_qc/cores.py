"""How many cores we may use. They are shared: with other containers, other replicas and other programs."""

import math
import os
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def share_cores() -> None:
    """Make the numerical libraries keep to our cores, and soon sleep when they have to wait.

    Call it before numpy, SimpleITK or torch is imported: each reads its variables once. Child processes
    inherit them, and a variable that the user has set is left alone.
    """
    # Two threads on one physical core gain nothing in dense arithmetic.
    threads = str(min(usable_cores(), psutil.cpu_count(logical=False) or math.inf))
    for name, value in {
        "OMP_WAIT_POLICY": "PASSIVE",  # a spinning thread takes the core from the one that it waits for
        "GOMP_SPINCOUNT": "4000",  # but waking one for each small step cost a third of a verdict's time
        "OMP_NUM_THREADS": threads,
        "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": threads,
        "OPENBLAS_NUM_THREADS": "1",  # its threads always spin, and numpy's matrices here are small
    }.items():
        os.environ.setdefault(name, value)


def usable_cores() -> int:
    """Count the cores that this process may run on, or fewer if a container's CPU quota allows fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, round(min([allowed, *_quotas()])))


def _quotas() -> list[float]:
    """List the CPU quotas, in cores, of this process's control group and of each group above it."""
    quotas = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # version 1, or 2
        for level in (own := Path(group.lstrip("/")), *own.parents):
            files = [CGROUPS / controllers / level / name for name in names]
            if all(os.access(file, os.R_OK) for file in files):
                quota, period = " ".join(file.read_text() for file in files).split()
                if quota not in ("max", "-1"):
                    quotas.append(int(quota) / int(period))
    return quotas
