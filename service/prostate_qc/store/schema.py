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
from sqlalchemy.exc import DatabaseError

from prostate_qc.errors import ProstateQCError
from prostate_qc.store.columns import Base
from prostate_qc.store.database import Store

MIGRATIONS = Path(__file__).parents[1] / "migrations"


def metadata() -> MetaData:
    """Gather the tables of every module of the store, and of the site's own records."""
    for package in map(import_module, ("prostate_qc.store", "prostate_qc.site")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    return Base.metadata


def alembic_config(connection: Connection, tables: MetaData | None = None) -> Config:
    """`tables` is needed only to compare the database with them."""
    config = Config(attributes={"connection": connection, "tables": tables})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def is_current(store: Store) -> bool:
    try:
        with store.engine.connect() as connection:
            scripts = ScriptDirectory.from_config(alembic_config(connection))
            revision = MigrationContext.configure(connection).get_current_revision()
    except DatabaseError as error:
        cause = " ".join(str(error.orig).split())
        raise ProstateQCError(f"Cannot open the database (database_url, data_dir): {cause}") from error
    if revision and revision not in [script.revision for script in scripts.walk_revisions()]:
        raise ProstateQCError("The database was written by a newer release. Upgrade, or restore a backup.")
    return revision == scripts.get_current_head()


def migrate(store: Store) -> None:
    """Several roles may do this at once: a lock in the data folder, which they share, gives each its turn."""
    lock_file = store.settings.data_dir / "migration.lock"
    lock_file.touch(0o600)
    with lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_current(store):
            with store.write() as session:
                command.upgrade(alembic_config(session.connection()), "head")
        DBOS.migrate(store.engine.url.render_as_string(hide_password=False))
