"""`sweep --for` and `worker --until-idle` as real processes."""

import contextlib
import json
import os
import socket
import threading
import time
from datetime import timedelta

import psutil
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select
from typer.testing import CliRunner

from compilewatch.arguments.watching import read_time
from compilewatch.main import app
from compilewatch_common.settings import load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from compilewatch_server.db.models import (
    BuildRow,
    ChangeRow,
    JobRow,
    OverrunRow,
    QueueRow,
    RunRow,
    TicketRow,
    now,
)
from compilewatch_server.db.models.alerts import DeliveryRow
from compilewatch_server.store import tokens
from tests.server.work.rig import Rig, kill
from tests.support.index import Index
from tests.support.processes import eventually, mentioning
from tests.support.wheels import stand_in

ENDLESS = "import time\nimport torch\ntorch.compile(torch.sin)(torch.ones(2))\ntime.sleep(100000)\n"
QUICK = "import torch\ntorch.compile(torch.cos)(torch.ones(2))\n"


@pytest.fixture
def index(tmp_path):
    return stand_in(tmp_path / "wheels").parent


@pytest.fixture
def held_index(index):
    """Each download stops half-way."""
    with Index() as server:
        for name in ("numpy", "setuptools"):
            stand_in(index, name)
        for wheel in index.iterdir():
            server.add(wheel.name, open=lambda wheel=wheel: wheel)
        server.may_finish.clear()
        yield server


def verdicts(rig):
    return sorted(rig.rows(select(RunRow.bug_id, RunRow.verdict)))


def subscribe(data, wanted):
    settings = load_settings(data=data, catalog=[], alerts={"allow_networks": ["127.0.0.1/32"]})
    with contextlib.closing(Service(settings)) as service:
        with service.database.write() as session:
            bearer = {"Authorization": f"Bearer {tokens.create(session, 'tests')}"}
        client = TestClient(create_app(service.web))
        client.post("/api/v1/subscriptions", json=wanted, headers=bearer).raise_for_status()


def is_blameless(rig):
    return not rig.count(JobRow) and not rig.count(TicketRow, TicketRow.losses > 0)


def are_gone(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("150s", 150), ("50m", 3000), ("5h", 18000), ("1h30m", 5400), ("90 min", 5400), ("1.5 Hours", 5400)],
)
def test_times_that_people_type(text, seconds):
    assert read_time(text) == seconds


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        *((["--for", text], "is no length of time") for text in ("", "50", "-5m", "1h30", "500ms", "1,5h")),
        (["--for", "0m"], "too short"),
        (["--for", "2s"], "too short"),
        (["--device", "cuda"], "no working GPU"),
        (["--device", "cpu"], "there is no channel for cpu; there are: gpu"),
        (["--device", "cpu", "--channel", "gpu"], "the channel gpu is for cuda"),
    ],
)
def test_refusals(monkeypatch, tmp_path, flags, complaint):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    channel = f'[{{"name": "gpu", "device": "cuda", "index": "{tmp_path}"}}]'
    variables = {"COMPILEWATCH_CHANNEL": channel, "CUDA_VISIBLE_DEVICES": ""}
    done = CliRunner().invoke(app, ["sweep", *flags], env=variables)
    assert (done.exit_code, complaint in done.output) == (2, True), done.output


def test_a_sweep_ends_in_time_and_says_so_when_its_index_hangs(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as deaf,
        Rig(tmp_path, f"http://127.0.0.1:{deaf.getsockname()[1]}") as rig,
    ):
        sweep = rig.start("sweep", "--for", "10s")
        # An index is given 20 s, so it is the limit that ends this. A slow machine may not get that far.
        assert sweep.wait() == 1
        said = sweep.log.read_text()
        assert "nightly-cpu had not answered yet" in said or "before the sweep could take stock" in said


def test_a_download_that_hangs_is_no_infra_and_leaves_no_process(tmp_path, held_index):
    with Rig(tmp_path, held_index.url, is_real=True) as rig:
        rig.write_bug("a")
        sweep = rig.start("sweep", "--for", "1h", "--no-alerts", DEFAULT_INDEX=held_index.url)
        assert held_index.downloading.wait(300)
        children = psutil.Process(sweep.pid).children(recursive=True)
        assert (rig.cut_short(sweep), bool(children)) == (0, True)
        eventually(lambda: are_gone(children))
        assert "before it had a single result" in sweep.log.read_text()
        assert (verdicts(rig), is_blameless(rig), rig.workers()) == ([], True, [])
        assert rig.rows(select(OverrunRow.subject)) == [("the preparation of nightly-cpu 2.5.0",)]


@pytest.mark.parametrize("flags", [[], ["--no-alerts"]])
def test_alerts_are_sent_unless_they_are_to_wait(tmp_path, index, monkeypatch, flags):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    drained = threading.Event()
    monkeypatch.setattr("compilewatch_server.alerts.sender.drain", lambda *_: drained.set())
    variables = {"COMPILEWATCH_CHANNEL": "[]", "COMPILEWATCH_CATALOG": "[]"}
    done = CliRunner().invoke(app, ["sweep", "--data", str(tmp_path / "data"), *flags], env=variables)
    assert (done.exit_code, drained.is_set()) == (0, not flags)


@pytest.mark.scenario
def test_a_sweep_ends_in_time_though_git_and_a_receiver_hang(tmp_path, monkeypatch):
    (git := tmp_path / "tools" / "git").parent.mkdir()
    git.write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\nsh -c 'sleep 1000; echo {tmp_path}'\n")
    git.chmod(0o755)
    monkeypatch.setenv("PATH", f"{git.parent}{os.pathsep}{os.environ['PATH']}")
    old, new = (f"2.14.0.dev{now() + timedelta(days):%Y%m%d}" for days in (0, 1))
    for version in (old, new):
        index = stand_in(tmp_path / "nightlies", version=version).parent
    with Rig(tmp_path, index) as rig, socket.create_server(("127.0.0.1", 0)) as deaf:
        rig.write_bug("a", FAILS=new, HAS_COMMITS=1)
        hook = {"transport": "webhook", "target": f"http://127.0.0.1:{deaf.getsockname()[1]}/hook"}
        alerts = json.dumps({"allow_networks": ["127.0.0.1/32"], "digest_wait": 0, "timeout": 600})
        rig.variables |= {"ALERTS": alerts, "BISECTION__CLONE": tmp_path}
        subscribe(tmp_path / "data", hook)
        began = time.monotonic()
        assert rig.start("sweep", "--for", "90s").wait() == 0
        assert time.monotonic() - began < 90
        assert ((tmp_path / "asked").exists(), mentioning(str(tmp_path))) == (True, [])
        attempts = select(DeliveryRow.state, DeliveryRow.attempts, DeliveryRow.leased_until)
        assert rig.rows(attempts) == [("pending", 1, None)]


def test_a_fleets_sweep_that_is_cut_short_stops_its_worker_and_the_next_goes_on(tmp_path, held_index, redis):
    with Rig(tmp_path, held_index.url, redis.url, is_real=True, lease=3600) as rig:
        rig.write_bug("a")
        sweep = rig.start("sweep", "--for", "1h")
        worker = rig.start("worker", DEFAULT_INDEX=held_index.url)
        assert held_index.downloading.wait(300)
        children = psutil.Process(worker.pid).children(recursive=True)
        assert rig.cut_short(sweep) == 0
        assert (is_blameless(rig), rig.rows(select(QueueRow.runs))) == (True, [(1,)])
        assert [each.activity for each in rig.workers()] == [""]

        held_index.downloading.clear()
        rig.start("sweep", "--for", "1h")
        eventually(lambda: are_gone(children) and held_index.downloading.is_set())
        assert (verdicts(rig), worker.poll()) == ([], None)


@pytest.mark.parametrize("planner", ["serve", pytest.param("sweep", marks=pytest.mark.scenario)])
def test_a_worker_leaves_once_its_last_result_has_been_confirmed(tmp_path, index, redis, planner):
    stand_in(index, version="2.6.0")
    with Rig(tmp_path, index, redis.url, lease=60) as rig:
        rig.write_bug("a", FAILS="2.6.0")
        rig.start(planner)
        assert rig.start("worker", "--until-idle").wait() == 0
        assert rig.rows(select(ChangeRow.type)) == [("regressed",)]
        assert (rig.count(TicketRow), rig.workers()) == (0, [])


def test_a_worker_without_a_broker_leaves_when_nothing_is_left(tmp_path, index):
    with Rig(tmp_path, index) as rig:
        rig.write_bug("a")
        assert (rig.start("worker", "--until-idle").wait(), verdicts(rig)) == (0, [("a", "pass")])


@pytest.mark.scenario
def test_a_worker_whose_server_goes_away_gives_up_with_the_cause(tmp_path, index, redis):
    with Rig(tmp_path, index, redis.url, lease=5) as rig:
        rig.write_bug("a")
        rig.allow()
        server, worker = rig.serve(), rig.start("worker", "--until-idle")
        rig.wait_for_a_task()
        kill(server)
        assert worker.wait() == 2
        assert f"the server at {rig.site}" in worker.log.read_text().splitlines()[-1]


@pytest.mark.scenario
@pytest.mark.parametrize("has_fleet", [False, True], ids=["one machine", "fleet"])
def test_a_real_script_is_cut_short_in_time_and_the_finished_one_is_kept(
    tmp_path, torch_wheel, redis, has_fleet
):
    (wheels := tmp_path / "wheels").mkdir()
    (wheels / torch_wheel.name).symlink_to(torch_wheel)
    with Rig(tmp_path, wheels, redis.url if has_fleet else None, is_real=True, lease=60) as rig:
        rig.variables["TIMEOUT"] = 100000
        rig.write_bug("a", QUICK)
        rig.write_bug("endless", ENDLESS)
        first, worker = rig.start("sweep", "--for", "1h"), has_fleet and rig.start("worker")
        eventually(lambda: len(rig.started()) == 2 and verdicts(rig), seconds=1800)
        assert rig.cut_short(first) == 0

        began = time.monotonic()
        assert rig.start("sweep", "--for", "60s").wait() == 0
        assert time.monotonic() - began < 60
        eventually(lambda: not mentioning(str(tmp_path / ("volume" if has_fleet else "data"))))
        if worker:
            assert (worker.poll(), list(tmp_path.glob("volume/spool/*/*.json"))) == (None, [])
        assert (verdicts(rig), is_blameless(rig)) == ([("a", "pass")], True)
        assert rig.rows(select(BuildRow.trouble)) == [(None,)]
