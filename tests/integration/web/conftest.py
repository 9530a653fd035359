import pytest

from tests.harness.web import migrated_store, serving


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def api(request, tmp_path_factory):
    """Shared: give each test its own scanner name."""
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    with serving(migrated_store(tmp_path_factory.mktemp("api") / "data", database_url=url)) as running:
        yield running
    running.store.engine.dispose()
