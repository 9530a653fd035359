import pytest
from alembic import command
from sqlalchemy import text

from prostate_qc.errors import ProstateQCError
from prostate_qc.settings import Settings
from prostate_qc.store.database import Store
from prostate_qc.store.schema import alembic_config, metadata, migrate


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_migrations_make_exactly_the_tables(database, tmp_path, request):
    url = request.getfixturevalue("postgres").new_database() if database == "postgresql" else None
    store = Store(Settings(data_dir=tmp_path, database_url=url))
    migrate(store)
    migrate(store)
    with store.engine.connect() as connection:
        command.check(alembic_config(connection, metadata()))


def test_a_newer_releases_database_is_left_alone(store):
    with store.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(ProstateQCError, match="newer release"):
        migrate(store)
