from sqlalchemy import text

from tests.harness.web import migrated_store


def test_the_store_works_through_pgbouncer(postgres, tmp_path):
    with postgres.behind_pgbouncer(postgres.new_database()) as url:
        store = migrated_store(tmp_path, database_url=url)
        with store.write() as session:
            assert session.scalar(text("SHOW idle_in_transaction_session_timeout")) == "40s"
        store.engine.dispose()
