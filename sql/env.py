"""Alembic's entry point. `gridqa db upgrade` hands it a connection that is already in a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="gridqa")
context.run_migrations()
