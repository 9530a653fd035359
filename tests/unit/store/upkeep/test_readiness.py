import shutil

import pytest
from sqlalchemy.exc import OperationalError

from prostate_qc.store import heartbeats
from prostate_qc.store.upkeep.readiness import readiness


@pytest.mark.parametrize(
    ("gone", "part"),
    [
        ("incoming", "disk"),
        ("studies", "disk"),
        ("prostate-qc.sqlite", "database"),
        ("prostate-qc.sqlite-wal", "database"),
    ],
)
def test_storage_that_is_partly_gone_is_not_ready(store, gone, part):
    def beat():
        with store.write() as session:
            heartbeats.beat(session, "api-1", "api", ready=True)

    beat()
    assert readiness(store)[part]
    path = store.settings.data_dir / gone
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert not readiness(store)[part]
    if part == "database":
        with pytest.raises(OperationalError, match="deleted"):
            beat()
