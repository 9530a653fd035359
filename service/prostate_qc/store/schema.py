"""Bringing a database up to this release: our tables with Alembic, the queues' with DBOS."""

import fcntl
import pkgutil
from importlib import import_module
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from dbos import DBOS
from sqlalchemy import Connection, MetaData
from sqlalchemy.exc import OperationalError

from prostate_qc.errors import ProstateQCError
from prostate_qc.store.columns import Base
from prostate_qc.store.database import Store

MIGRATIONS = Path(__file__).parents[1] / "migrations"


def metadata() -> MetaData:
    """The tables of every module in this folder."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    return Base.metadata


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def migrate(store: Store) -> None:
    """Several roles may do this at once: a lock in the data folder, which they share, gives each its turn."""
    lock_file = store.settings.data_dir / "migration.lock"
    lock_file.touch(0o600)
    with lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            with store.write() as session:
                _upgrade(session.connection())
        except OperationalError as error:
            cause = " ".join(str(error.orig).split())
            raise ProstateQCError(f"Cannot open the database (database_url, data_dir): {cause}") from error
        DBOS.migrate(store.engine.url.render_as_string(hide_password=False))


def _upgrade(connection: Connection) -> None:
    config = alembic_config(connection)
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in known:
        raise ProstateQCError("The database was written by a newer release. Upgrade, or restore a backup.")
    if current != known[0]:
        command.upgrade(config, "head")
