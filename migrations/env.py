"""Runs the migrations inside the transaction that `ngramdb.database.migrate` has opened."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="_ngramdb_version"
)
context.run_migrations()
