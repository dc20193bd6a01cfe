"""The planner and its lock, with a real broker and the test playing the workers."""

import contextlib
import threading
from collections import Counter
from datetime import timedelta
from types import SimpleNamespace

import pytest
from pydantic import SecretStr
from sqlalchemy import delete, select, text

from compilewatch_common.broker import celery_app, device_queue, own_queue
from compilewatch_common.jobs import Job
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.targets import CommitOverlay
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.app import loop
from compilewatch_server.app.loop import Loop
from compilewatch_server.bisection.coordinator import Coordinator
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChannelRow,
    CommitRunRow,
    JobRow,
    NeedRow,
    QueueRow,
    TicketRow,
    now,
)
from compilewatch_server.work import celery_carrier, dispatcher, polling
from compilewatch_server.work.celery_carrier import Broker, CeleryCarrier
from compilewatch_server.work.leadership import Leadership
from tests.support.factories import CODE
from tests.support.processes import eventually
from tests.support.wheels import stand_in

on_sqlite = pytest.mark.database("sqlite")


def start_planner(service, redis, channels, follows_gpus=False):
    leadership = Leadership(service.settings, service.database, "planner")
    service.hold(leadership)
    carrier = CeleryCarrier(service.ledger, service.settings, leadership, Broker(SecretStr(redis.url)))
    Loop(service, carrier, channels, follows_gpus=follows_gpus).start()


def take(redis, *queues):
    with celery_app(SecretStr(redis.url)).connection_for_read() as connection:
        for queue in queues or (device_queue("cpu"), own_queue("a")):
            if message := connection.default_channel.basic_get(queue, no_ack=True):
                return Job.model_validate_json(message.decode()[0][0])
    return None


def claim(desk, redis, *queues):
    job = eventually(lambda: desk.beat() and take(redis, *queues))
    assert desk.beat("a", job).may_run
    return job


@pytest.fixture
def channel(desk, tmp_path):
    desk.service.settings.poll_interval = 0.2
    stand_in(tmp_path / "wheels", version="2.5.0")
    desk.service.settings.channel = [ChannelSettings(name="release", index=str(tmp_path / "wheels"))]
    return desk.service.settings.channel


@on_sqlite
def test_a_new_build_does_not_wait_behind_backfill(desk, redis, channel, tmp_path):
    desk.stock("xy")
    for version in ("2.3.0", "2.4.0"):
        stand_in(tmp_path / "wheels", version=version)
    start_planner(desk.service, redis, channel)
    first = claim(desk, redis)
    stand_in(tmp_path / "wheels", version="2.6.0")
    eventually(lambda: ("2.6.0",) in desk.rows(select(BuildRow.version)))
    assert take(redis) is None
    assert len(desk.rows(select(QueueRow.version))) >= 3

    desk.post(desk.results(first))
    assert [first.target.build.version, claim(desk, redis).target.build.version] == ["2.5.0", "2.6.0"]


@on_sqlite
@pytest.mark.parametrize("later", [(Urgency.BISECTION, Urgency.BACKFILL), (Urgency.CHECK, Urgency.VARIATION)])
def test_the_broker_gives_out_urgent_jobs_first(desk, redis, later):
    outlet, jobs = Broker(SecretStr(redis.url)), {}
    urgencies = [Urgency.CONFIRMATION, Urgency.NEWEST, *later]
    for urgency in reversed(urgencies):
        desk.stock([urgency.name])
        jobs[urgency] = desk.hand_out()
        assert outlet.send(jobs[urgency], urgency, None)
    assert [take(redis) for _ in urgencies] == [jobs[urgency] for urgency in urgencies]
    assert outlet.send(jobs[Urgency.NEWEST], Urgency.NEWEST, "a")
    outlet.clear("a")
    assert take(redis) is None
    redis.kill()
    assert not outlet.send(jobs[Urgency.NEWEST], Urgency.NEWEST, None)


@on_sqlite
def test_a_job_lost_with_redis_is_asked_again(desk, redis, channel, caplog):
    desk.stock("x")
    desk.service.settings.fleet.lease = 2
    start_planner(desk.service, redis, channel)
    caplog.set_level("INFO")
    eventually(lambda: desk.beat() and "handed out" in caplog.text)
    redis.kill()
    redis.start()
    desk.post(desk.results(eventually(lambda: desk.beat() and take(redis))))
    assert desk.runs() == [("x", "pass")]


@on_sqlite
def test_a_commit_run_goes_to_the_warm_worker_and_is_not_repeated_while_its_search_is_slow(
    desk, redis, channel, monkeypatch
):
    service, may_advance = desk.service, threading.Event()
    desk.stock("x")
    first = desk.hand_out()
    desk.beat("a", first)
    desk.post(desk.results(first))
    with service.database.write() as session:
        place = {"bug_id": "x", "build_id": session.scalar(select(BuildRow.id)), "commit": "abc"}
        session.add(NeedRow(**place, urgency=2, fresh=[False], low="2.5.0", high="2.5.0"))

    def advance(_):
        if not desk.rows(select(CommitRunRow.id)):
            return False
        may_advance.wait()
        with service.database.write() as session:
            return bool(session.execute(delete(NeedRow).filter_by(commit="abc")).rowcount)

    monkeypatch.setattr(Coordinator, "advance", advance)
    monkeypatch.setattr(Coordinator, "overlay", lambda *_: CommitOverlay(sha="abc", files={}))
    start_planner(service, redis, channel)
    trial = claim(desk, redis, own_queue("a"))
    desk.post(desk.results(trial))
    eventually(lambda: desk.rows(select(BugRow.id).where(BugRow.input_version == BugRow.assessed_version)))
    desk.stock("y")
    desk.post(desk.results(later := claim(desk, redis)))
    may_advance.set()
    eventually(lambda: desk.beat() and not desk.rows(select(QueueRow.version)))
    assert (trial.target.overlay.sha, later.target.overlay, take(redis)) == ("abc", None, None)


@on_sqlite
def test_the_default_cuda_channels_appear_with_a_working_gpu(desk, redis, monkeypatch):
    monkeypatch.setattr(polling, "discover", lambda *_: [])
    settings, names = desk.service.settings, select(ChannelRow.name)
    settings.channel = None
    desk.beat("broken", devices=["cuda"], problem="it has no working GPU")
    start_planner(desk.service, redis, settings.channels(has_gpu=False), follows_gpus=True)
    assert eventually(lambda: len(desk.rows(names)) >= 2 and sorted(desk.rows(names))) == [
        ("nightly-cpu",),
        ("release-cpu",),
    ]
    eventually(lambda: desk.beat("gpu", devices=["cuda"]) and len(desk.rows(names)) == 4)


@pytest.mark.parametrize("outage", ["the server was down", "another server planned", None])
@on_sqlite
def test_only_the_workers_own_silence_costs_it_its_job(desk, monkeypatch, outage):
    desk.stock("x")
    desk.beat("a", desk.hand_out())
    clock, leadership = [now()], SimpleNamespace(is_held=outage != "another server planned")
    monkeypatch.setattr(celery_carrier, "now", lambda: clock[0])
    watcher = CeleryCarrier(
        desk.service.ledger,
        desk.service.settings,
        leadership,
        SimpleNamespace(still_running=lambda _: set()),
    )

    def has_job_after(seconds, is_running=True):
        for _ in range(seconds // 10):
            clock[0] += timedelta(seconds=10)
            if is_running:
                watcher.tend_leases()
        return bool(desk.rows(select(JobRow.id)))

    if outage:
        assert has_job_after(600, is_running=outage != "the server was down")
    leadership.is_held = True
    assert has_job_after(50)
    assert not has_job_after(30)


def test_one_process_leads_and_another_takes_over(service):
    first, second, other = (
        Leadership(service.settings, service.database, role) for role in ("planner", "planner", "other")
    )
    with contextlib.ExitStack() as stack:
        for each in (first, second, other):
            stack.callback(each.resign)
        assert [each.renew() for each in (first, second, other, first)] == [True, False, True, True]
        assert (first.is_held, second.is_held, second.is_anothers) == (True, False, True)
        first.resign()
        assert eventually(second.renew)
        assert not first.renew()


@pytest.mark.database("postgresql")
def test_a_lost_lock_is_noticed(service):
    first, second = (Leadership(service.settings, service.database, "planner") for _ in range(2))
    assert first.renew()
    with service.database.read() as session:
        here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        session.execute(text(f"SELECT pg_terminate_backend(pid) FROM pg_locks WHERE objsubid = 2 AND {here}"))
    assert eventually(second.renew)
    assert (first.renew(), first.is_held) == (False, False)
    assert (first.renew(), first.is_anothers) == (False, True)
    second.resign()
    assert eventually(first.renew)
    first.resign()


@on_sqlite
def test_while_a_job_is_out_and_nothing_changes_the_plan_is_not_made_again(desk, redis, channel, monkeypatch):
    def counted(name):
        usual = getattr(dispatcher, name)
        monkeypatch.setattr(dispatcher, name, lambda *arguments: calls.update([name]) or usual(*arguments))

    calls = Counter()
    counted("plan"), counted("read_fleet_state")
    monkeypatch.setattr(loop, "_PLAN_SECONDS", 3600)
    desk.stock("x")
    desk.beat("idle")
    start_planner(desk.service, redis, channel)
    claim(desk, redis)
    before = calls.copy()
    eventually(lambda: (calls - before)["read_fleet_state"] > 12)
    assert (calls - before)["plan"] <= 2


@on_sqlite
def test_one_job_of_backfill_gives_way_to_a_check(desk, redis, channel, tmp_path, bearer):
    desk.stock("xy")
    stand_in(tmp_path / "wheels", version="2.4.0")
    start_planner(desk.service, redis, channel)
    desk.post(desk.results(claim(desk, redis)))
    backfill = claim(desk, redis)
    desk.client.post(
        "/api/v1/checks", json={"script": CODE, "torch": "2.5"}, headers=bearer
    ).raise_for_status()
    eventually(lambda: not desk.beat("a", backfill).may_run)
    assert (backfill.target.build.version, [task.bug.id for task in claim(desk, redis).tasks]) == (
        "2.4.0",
        ["script"],
    )
    assert desk.rows(select(TicketRow.id).where(TicketRow.losses > 0)) == []
