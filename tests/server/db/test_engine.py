import os
import subprocess
import sys
import threading
from datetime import UTC, datetime

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine, func, select, text

from compilewatch_common.bugs import Metadata
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.outcomes import Environment
from compilewatch_server.db.engine import Database, alembic_config
from compilewatch_server.db.models import Base, BugRow, LogRow, RunRow, StandingRow, TokenRow
from compilewatch_server.results.derivation import assess_pending
from compilewatch_server.store import ingest, logs, problems
from compilewatch_server.store.ingest import NewRun
from compilewatch_server.store.privacy import OPERATOR, Viewer, read_as
from tests.support.factories import BUG, CODE
from tests.support.processes import eventually

MOMENT = datetime(2025, 3, 4, 5, 6, 7, tzinfo=UTC)
COMPILERS = {"e": "g++ (Debian 12.2.0-14) 12.2.0", "f": "g++ (Debian 12.2.0-14+deb12u1) 12.2.0"}
OLD_LOGS = ["Traceback: \u00e9 \U0001f525 100%\n", "", "Traceback: \u00e9 \U0001f525 100%\n"]


def test_the_migrations_build_exactly_the_models(service):
    with service.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


@pytest.mark.database("sqlite")
def test_readers_of_sqlite_do_not_block_its_writer(service):
    with service.database.read() as session:
        assert session.scalar(text("PRAGMA journal_mode")) == "wal"


def test_a_reader_keeps_its_snapshot(service):
    count = select(func.count()).select_from(LogRow)
    with service.database.read() as reader:
        assert reader.scalar(count) == 0
        with service.database.write() as writer:
            logs.store(writer, ["new"])
        assert reader.scalar(count) == 0


def test_a_database_from_a_later_release_is_refused(service):
    with service.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(CompilewatchError, match="newer compilewatch"):
        Database.configured(service.settings)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "compilewatch.db").write_text("precious notes " * 100)
    with pytest.raises(CompilewatchError, match="cannot be opened"):
        Database(tmp_path)
    assert (tmp_path / "compilewatch.db").read_text().startswith("precious")


def test_a_refused_password_is_not_repeated(tmp_path, postgres):
    with pytest.raises(CompilewatchError, match="cannot be opened") as refusal:
        Database(tmp_path, postgres.url.replace(postgres.password, "mistyped"))
    assert "mistyped" not in str(refusal.value)


def old_rows():
    meta = Metadata(reported_error=BUG).model_dump(mode="json")
    place = {"bug_id": "bug", "revision": "r1"}
    failure = {"verdict": "fail", "kind": "error", "signature": BUG, "reason": "", "timings": {}}
    machine = {"harness_version": 1}
    run = place | failure | machine | {"build_id": 1, "imported": False, "finished_at": MOMENT}
    build = {"channel": "release", "version": "2.5.0", "index": "", "wheels": [], "listed": True}
    return {
        "bugs": [
            {"id": "bug", "title": "Old", "revision": "r1", "script": CODE, "meta": meta, "in_catalog": True}
        ],
        "revisions": [place | {"script": CODE, "created_at": MOMENT}],
        "channels": [{"name": "release", "device": "cpu"}],
        "builds": [build | {"first_seen_at": MOMENT}],
        "environments": [{"id": key, "facts": {"compiler": compiler}} for key, compiler in COMPILERS.items()],
        "runs": [
            run
            | {"id": str(n), "fresh": n == 1, "log": log}
            | dict.fromkeys(("environment_id", "platform", "hardware"), "eef"[n])
            for n, log in enumerate(OLD_LOGS)
        ],
        "tokens": [{"name": "old", "digest": "d", "created_at": MOMENT}],
    }


def test_a_password_in_the_query_is_not_repeated(tmp_path):
    with pytest.raises(CompilewatchError, match=r"127.0.0.1:1/watch cannot be opened") as refusal:
        Database(tmp_path, "postgresql://user@127.0.0.1:1/watch?password=CANARY")
    assert "CANARY" not in str(refusal.value)


STOPS_WHILE_WRITING = """
import os, signal, sys
from pathlib import Path
from sqlalchemy import text
from compilewatch_server.db.engine import Database
with Database(Path(sys.argv[1]), sys.argv[2], patience=2).write() as session:
    session.execute(text("DELETE FROM queue"))
    if sys.argv[3] == "in mid-statement":
        raw = session.connection().connection.driver_connection.pgconn
        raw.enter_pipeline_mode()
        raw.send_query_params(b"SELECT 1", None)
        raw.send_flush_request()
        raw.flush()
    os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.mark.database("postgresql")
@pytest.mark.parametrize("moment", ["between statements", "in mid-statement"])
def test_a_stopped_server_loses_its_turn_and_the_others_say_so_meanwhile(settings, service, client, moment):
    url, database = settings.database.get_secret_value(), service.database
    database.patience = 2

    def write():
        with database.write():
            pass

    with subprocess.Popen([sys.executable, "-c", STOPS_WHILE_WRITING, settings.data, url, moment]) as other:
        try:
            os.waitpid(other.pid, os.WUNTRACED)
            writer = threading.Thread(target=write)
            writer.start()
            if moment == "in mid-statement":
                eventually(lambda: client.get("/healthz").status_code == 503, seconds=100)
            eventually(lambda: not writer.is_alive(), seconds=100)  # Far less than five minutes.
        finally:
            other.kill()
    assert client.get("/healthz").status_code == 200


def test_a_database_of_an_earlier_release_upgrades_whole(plain_settings, dialect, tmp_path, request):
    url = request.getfixturevalue("postgres").new_database() if dialect == "postgresql" else None
    engine = create_engine(url or f"sqlite:///{tmp_path}/compilewatch.db")
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0002")
        old = MetaData()
        old.reflect(connection)
        for name, rows in old_rows().items():
            connection.execute(old.tables[name].insert(), rows)
    engine.dispose()

    database = Database(tmp_path, url)
    assess_pending(database, plain_settings)

    with database.read() as session:
        runs = session.scalars(select(RunRow).order_by(RunRow.id)).all()
        assert [logs.read(session, run.log_id) for run in runs] == OLD_LOGS
        assert {(run.signature, run.finished_at, run.build.version) for run in runs} == {
            (BUG, MOMENT, "2.5.0")
        }
        assert session.scalars(select(LogRow.used_at)).all() == [MOMENT, MOMENT]
        assert session.get_one(BugRow, "bug").script == CODE
        assert session.get_one(TokenRow, "old").scopes == "bugs"
        assert session.get_one(StandingRow, ("bug", "release")).latest == "2.5.0"
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []
    with database.write() as session:
        patched = Environment(compiler="g++ (Debian 12.2.0-14+deb12u2) 12.2.0")
        place = {"bug": "bug", "revision": "r1", "channel": "release", "build": "2.5.0"}
        ingest.store_runs(session, [NewRun(verdict="pass", environment=patched, **place)])
        series = session.execute(select(RunRow.platform, RunRow.hardware)).all()
        assert (len(series), len(set(series)), series[0].platform in COMPILERS) == (4, 1, True)
    database.engine.dispose()


def test_an_upgrade_takes_secrets_out_of_the_stored_problems(dialect, tmp_path, request):
    url = request.getfixturevalue("postgres").new_database() if dialect == "postgresql" else None
    engine = create_engine(url or f"sqlite:///{tmp_path}/compilewatch.db")
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0011")
        for row in (
            "channels (name, device, problem) VALUES ('own', 'cpu', 'https://CANARY did not answer')",
            "problems VALUES ('suite_tests', 'tiny', 'It lacks a file: CANARY', '2026-01-01 00:00:00')",
        ):
            connection.exec_driver_sql(f"INSERT INTO {row}")
    engine.dispose()
    database = Database(tmp_path, url)
    for viewer, shown in ((Viewer(), [False, False]), (OPERATOR, [False, True])):
        with read_as(database.read(), viewer) as session:
            assert ["CANARY" in each.text for each in problems.standing(session)] == shown
    database.engine.dispose()
