"""A suite's file is stored once, and its tests are counted apart from the catalog's bugs"""

import hashlib

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_bugs = sa.table("bugs", sa.column("id"), sa.column("suite"))
_builds = sa.table("builds", sa.column("id"), sa.column("tally", sa.JSON), sa.column("tests_run"))


def upgrade() -> None:
    connection, stored = op.get_bind(), set()
    files = op.create_table(
        "suite_files",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("code", sa.Text(), nullable=False),
    )
    for name, bug in (("bugs", "id"), ("revisions", "bug_id")):
        op.execute(f"ALTER TABLE {name} ADD COLUMN suite_file_id TEXT REFERENCES suite_files (id)")
        table = sa.table(name, *map(sa.column, (bug, "revision", "script", "suite_file_id")))
        is_test = table.c[bug].in_(sa.select(_bugs.c.id).where(_bugs.c.suite.is_not(None)))
        for bug_id, its in connection.execute(sa.select(table.c[bug], table.c.revision).where(is_test)).all():
            here = table.c[bug] == bug_id, table.c.revision == its
            block, end, code = (
                connection.execute(sa.select(table.c.script).where(*here)).scalar_one().partition("\n# ///\n")
            )
            if (key := hashlib.sha256(code.encode()).hexdigest()) not in stored:
                connection.execute(files.insert().values(id=key, code=code))
                stored.add(key)
            connection.execute(table.update().where(*here).values(script=block + end, suite_file_id=key))
    op.alter_column("bugs", "in_catalog", new_column_name="is_tracked")

    op.add_column("builds", sa.Column("tests_run", sa.Integer(), nullable=False, server_default="0"))
    for build, tally in connection.execute(sa.select(_builds.c.id, _builds.c.tally)).all():
        if count := tally.pop("tests", 0):
            connection.execute(_builds.update().filter_by(id=build).values(tally=tally, tests_run=count))
