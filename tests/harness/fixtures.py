"""The fixtures that all tests share."""

import pytest

from prostate_qc.settings import Settings
from prostate_qc.store.database import Store
from prostate_qc.store.schema import migrate
from tests.harness.postgres import Postgres
from tests.harness.service import Service


@pytest.fixture
def store(tmp_path):
    """An empty store on SQLite, with no process behind it."""
    store = Store(Settings(data_dir=tmp_path / "data", api_token=Service.token))
    migrate(store)
    yield store
    store.engine.dispose()


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One `serve` for the whole run. Give each test its own study UIDs and patient IDs."""
    with Service(tmp_path_factory.mktemp("service"), quiet_s=2) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running
