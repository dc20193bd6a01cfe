import os

import pytest
from sqlalchemy import delete, insert, inspect, select, text, update

from compilewatch_common.errors import CompilewatchError, Conflict
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import Base, BugRow, LogRow, RunRow
from compilewatch_server.db.models.alerts import SubscriberRow
from compilewatch_server.operations import copying
from compilewatch_server.operations.copying import copy_database
from compilewatch_server.store import logs, tokens
from tests.support.processes import compilewatch


def test_every_table_arrives_whole(full, elsewhere, contents):
    target = Database.configured(elsewhere)
    counts = copy_database(full.database, target)
    before, after = contents(full.database), contents(target)
    assert set(before) == set(inspect(full.database.engine).get_table_names()) - {"alembic_version"}
    for table, rows in before.items():
        assert rows, f"the fixture has no row in {table}"
        assert (after[table], counts[table]) == (rows, len(rows)), table


def test_an_id_is_never_given_out_again_however_often_it_is_copied(service, elsewhere):
    def subscribe(database, target):
        with database.write() as session:
            row = insert(SubscriberRow).values(transport="email", target=target)
            return session.scalar(row.returning(SubscriberRow.id))

    assert [subscribe(service.database, name) for name in "abc"] == [1, 2, 3]
    with service.database.write() as session:
        session.execute(delete(SubscriberRow).filter_by(id=3))
    target = Database.configured(elsewhere)
    copy_database(service.database, target)
    copy_database(target, service.database, replace=True)
    assert (subscribe(target, "d"), subscribe(service.database, "d")) == (4, 4)


def test_a_target_with_rows_is_refused_unless_replaced(full, elsewhere, contents):
    target = Database.configured(elsewhere)
    with target.write() as session:
        tokens.create(session, "precious")
    before = contents(target)
    with pytest.raises(Conflict, match=r"not empty \(tokens\)"):
        copy_database(full.database, target)
    assert contents(target) == before
    copy_database(full.database, target, replace=True)
    assert contents(target) == contents(full.database)


@pytest.mark.database("sqlite")
def test_a_row_that_postgresql_refuses_undoes_everything(full, tmp_path, postgresql_url, contents):
    target = Database(tmp_path / "other", postgresql_url)
    copy_database(full.database, target)
    before = contents(target)
    with full.database.write() as session:
        session.execute(update(BugRow).values(title="newer"))
        session.execute(update(RunRow).values(graphs=2**40))
    with pytest.raises(CompilewatchError, match="at the table runs, and nothing was changed"):
        copy_database(full.database, target, replace=True)
    assert contents(target) == before


@pytest.mark.database("sqlite")
def test_nul_in_text_is_replaced_for_postgresql(full, tmp_path, postgresql_url):
    with full.database.write() as session:
        session.execute(text("UPDATE runs SET reason = 'a' || char(0) || 'b'"))
    target = Database(tmp_path / "other", postgresql_url)
    copy_database(full.database, target)
    with target.read() as session:
        assert set(session.scalars(select(RunRow.reason))) == {"a\ufffdb"}


def test_writes_during_a_copy_go_ahead_and_are_left_out(full, tmp_path, contents, monkeypatch):
    before, read = contents(full.database), copying._read

    def write_then_read(reader, table):
        if table is not Base.metadata.sorted_tables[0]:
            with full.database.write() as session:
                logs.store(session, [table.name])
                session.execute(update(RunRow).values(reason=table.name))
        return read(reader, table)

    monkeypatch.setattr(copying, "_read", write_then_read)
    target = Database(tmp_path / "other")
    copy_database(full.database, target)
    assert contents(target) == before
    assert len(contents(full.database)[LogRow.__tablename__]) > 2


@pytest.mark.database("sqlite")
def test_the_command(full, tmp_path, postgresql_url, contents):
    variables = os.environ | {"COMPILEWATCH_DATABASE": postgresql_url}
    mistyped = compilewatch("copy", "--data", tmp_path / "typo", env=variables)
    assert (mistyped.returncode, "there is no SQLite database" in mistyped.stderr) == (2, True)
    assert "2 bugs and 2 runs" in compilewatch("copy", "--data", full.settings.data, env=variables).stderr
    assert contents(Database(tmp_path / "other", postgresql_url)) == contents(full.database)
