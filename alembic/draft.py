"""Draft the next migration from the tables: `python alembic/draft.py 0002 "Add a column"`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic import command

from prostate_qc.settings import Settings
from prostate_qc.store.database import Store
from prostate_qc.store.schema import alembic_config, metadata

if __name__ == "__main__":
    revision, message = sys.argv[1:]
    with TemporaryDirectory() as folder:
        store = Store(Settings(data_dir=Path(folder), database_url=None))
        with store.engine.begin() as connection:
            config = alembic_config(connection, metadata())
            command.upgrade(config, "head")
            command.revision(config, message, autogenerate=True, rev_id=revision)
