import os

import pytest

from prostate_qc import cores


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Lay out the control groups of a host with 16 cores."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return lay_out


V1 = {"own": "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a", "cpu,cpuacct/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("files", "usable"),
    [
        ({}, 16),
        ({"own": "0::/", "cpu.max": "max 100000"}, 16),
        ({"own": "0::/", "cpu.max": "200000 100000"}, 2),
        ({"own": "0::/", "cpu.max": "20000 100000"}, 1),
        ({"own": "0::/", "cpu.max": "6400000 100000"}, 16),
        ({"own": "0::/a/b", "a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000"}, 3),
        (V1 | {"cpu,cpuacct/cpu.cfs_quota_us": 400_000}, 4),
        (V1 | {"cpu,cpuacct/cpu.cfs_quota_us": -1}, 16),
    ],
)
def test_the_tightest_quota_counts(host, files, usable):
    host(files)
    assert cores.usable_cores() == usable


def test_libraries_keep_to_the_quota_unless_the_user_says_otherwise(host, monkeypatch):
    host({"own": "0::/", "cpu.max": "100000 100000"})
    monkeypatch.setattr(os, "environ", {"OPENBLAS_NUM_THREADS": "5"})
    cores.share_cores()
    names = ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "OPENBLAS_NUM_THREADS")
    assert [os.environ[name] for name in names] == ["1", "PASSIVE", "5"]
