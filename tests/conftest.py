import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.harness.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public scans, which is not part of the project."""
    folder = Path(os.environ.get("PQC_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no public scans: set PQC_TEST_DATA")
    return folder
