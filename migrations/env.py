"""Alembic's entry point. `compilewatch_server.db.engine` supplies the connection."""

from alembic import context

from compilewatch_server.db.models import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,  # SQLite alters a table by copying it.
)
with context.begin_transaction():
    context.run_migrations()
