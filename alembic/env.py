"""Alembic's entry point. `prostate_qc.store.schema` supplies the connection and owns the transaction."""

from alembic import context
from sqlalchemy import TypeDecorator

tables = context.config.attributes["tables"]


def is_ours(name, kind, parents):
    """On SQLite the queues' tables lie among ours, but they are DBOS's to migrate."""
    return kind != "table" or name in tables.tables


def plain_type(kind, item, autogen_context):
    """A migration names only SQLAlchemy's types, so that it outlives ours."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=tables,
    include_name=is_ours,
    render_item=plain_type,
    render_as_batch=True,
)
context.run_migrations()
