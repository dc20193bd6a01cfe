from datetime import timedelta

from sqlalchemy import func, select, update

from compilewatch_server.app import upkeep
from compilewatch_server.db.models import ChangeRow, LogRow, RunRow, now
from compilewatch_server.operations import retention
from compilewatch_server.store import logs
from tests.support.factories import list_builds, store, write_bug
from tests.support.processes import eventually


def age(service, days):
    with service.database.write() as session:
        session.execute(update(LogRow).values(used_at=now() - timedelta(days=days)))


def kept(service):
    with service.database.read() as session:
        return {logs.unpacked(content) for content in session.scalars(select(LogRow.content))}


def test_old_logs_go_but_for_those_behind_a_change_or_a_status(service, client):
    write_bug(service)
    history = {"2.4.0": "FF", "2.5.0": "FFFFF", "2.6.0": "PPPPPP", "2.7.0": "P", "2.8.0": "P", "2.9.0": "S"}
    list_builds(service, history)
    last = {}
    for build, letters in history.items():
        for number, letter in enumerate(letters):
            last[build] = store(service, build, letter, fresh=number == 1, log=build)
    age(service, 179)
    assert retention.expire_logs(service.database, service.settings, service.stopping) == 0
    age(service, 181)
    assert retention.expire_logs(service.database, service.settings, service.stopping) == 2
    assert kept(service) == {"2.5.0", "2.6.0", "2.8.0", "2.9.0"}
    run = client.get(f"/api/v1/runs/{last['2.7.0'].id}").json()
    assert (run["verdict"], run["log"]) == ("pass", logs.EXPIRED)

    with service.database.write() as session:
        session.execute(update(ChangeRow).values(state="withdrawn"))
        assert session.scalar(select(func.count()).select_from(RunRow)) == len("".join(history.values()))
    retention.expire_logs(service.database, service.settings, service.stopping)
    assert "2.5.0" not in kept(service)


def test_a_log_that_a_new_run_shares_while_others_are_deleted_stays(service, monkeypatch):
    def store_all(*_):
        with service.database.write() as session:
            logs.store(session, ["a", "b", "c"])

    store_all()
    age(service, 200)
    monkeypatch.setattr(retention, "_PER_TRANSACTION", 1)
    monkeypatch.setattr(service.stopping, "wait", store_all)
    assert retention.expire_logs(service.database, service.settings, service.stopping) == 1
    assert kept(service) == {"a", "b", "c"}


def test_the_loop_works_through_a_backlog_unless_logs_are_kept_for_ever(service, monkeypatch):
    with service.database.write() as session:
        logs.store(session, list("abcde"))
    age(service, 2)
    monkeypatch.setattr(retention, "_PER_PASS", 2)
    with monkeypatch.context() as patch:
        loops = []
        patch.setattr(service, "repeat", lambda *loop: loops.append(loop))
        service.settings.operations.keep_logs_days = 0
        upkeep.expire_logs(service)
        assert loops == []
    service.settings.operations.keep_logs_days = 1
    upkeep.expire_logs(service)
    eventually(lambda: not kept(service))
