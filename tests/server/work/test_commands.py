"""`up`, `serve`, `worker`, `sweep` and `retry` as real processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch_common.settings import load_settings
from compilewatch_server.db.models import JobRow, RunRow, TicketRow
from compilewatch_server.store import set_aside
from compilewatch_worker.system import confinement
from compilewatch_worker.system.machine import inspect_machine
from tests.server.work.rig import Rig, kill
from tests.support.processes import eventually, free_port
from tests.support.wheels import stand_in


@pytest.fixture
def index(tmp_path):
    return stand_in(tmp_path / "wheels").parent


def verdicts(rig):
    return sorted(rig.rows(select(RunRow.bug_id, RunRow.verdict)))


@pytest.mark.scenario
def test_a_sweep_sets_aside_the_bug_that_kills_workers_and_runs_the_rest(tmp_path, index, redis):
    (trigger := tmp_path / "trigger").touch()
    with Rig(tmp_path, index, redis.url, lease=60) as rig:
        for name in "abc":
            rig.write_bug(name, **{"KILLS": trigger} if name == "b" else {})
        sweep, worker = rig.start("sweep"), rig.start("worker")
        while eventually(lambda w=worker: (sweep.poll(), w.poll()) != (None, None)) and sweep.poll() is None:
            assert httpx.get(f"{rig.site}/").status_code == 404
            worker = rig.start("worker")
        assert sweep.returncode == 1
        assert verdicts(rig) == [("a", "pass"), *[("b", "infra")] * set_aside.TASK_LOSSES, ("c", "pass")]
        assert [task[0] for task in rig.started()].count("b") == set_aside.TASK_LOSSES

        trigger.unlink()
        server = rig.serve()
        retry = ["retry", "--data", str(tmp_path / "data")]
        assert "a is not set aside" in CliRunner().invoke(app, [*retry, "a"]).output
        assert "b will be tried again on nightly-cpu 2.5.0" in CliRunner().invoke(app, [*retry, "b"]).output
        eventually(lambda: ("b", "pass") in verdicts(rig))
        assert {task[3] for task in rig.started()} == {"False"}, "a worker imported the server"
        assert rig.token not in server.log.read_text() + worker.log.read_text()


@pytest.mark.parametrize("command", ["up", "sweep"])
def test_one_machine_sets_aside_the_bug_that_kills_it_and_runs_the_rest(tmp_path, index, command):
    (trigger := tmp_path / "trigger").touch()
    with Rig(tmp_path, index) as rig:
        for name in "abc":
            rig.write_bug(name, **{"KILLS": trigger} if name == "b" else {})
        deaths = [rig.start(command).wait() for _ in range(set_aside.TASK_LOSSES)]
        assert deaths == [-signal.SIGKILL] * set_aside.TASK_LOSSES
        last = rig.start(command)
        expected = [("a", "pass"), *[("b", "infra")] * set_aside.TASK_LOSSES, ("c", "pass")]
        eventually(lambda: verdicts(rig) == expected)
        if command == "sweep":
            assert last.wait() == 1
            return
        aside = eventually(lambda: httpx.get(f"{rig.site}/api/v1/operations").json()["set_aside"])
        assert [(each["bug"], each["build"]) for each in aside] == [("b", "2.5.0")]
        trigger.unlink()
        assert CliRunner().invoke(app, ["retry", "--data", str(tmp_path / "data")]).exit_code == 0
        eventually(lambda: ("b", "pass") in verdicts(rig))


@pytest.mark.parametrize(("ending", "losses"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGKILL, 1)])
def test_up_that_is_stopped_in_a_run_stores_it_once_and_blames_it_only_for_a_kill(
    tmp_path, index, ending, losses
):
    with Rig(tmp_path, index) as rig:
        rig.write_bug("a")
        rig.allow()
        first = rig.start("up")
        rig.wait_for_a_task()
        eventually(lambda: httpx.get(f"{rig.site}/healthz").is_success)
        first.send_signal(ending)
        first.wait()
        rig.start("up")
        eventually(lambda: len(rig.started()) == 2)
        assert rig.rows(select(TicketRow.losses)) == [(losses,)]
        rig.allow(everything=True)
        eventually(lambda: rig.is_done(1))
        assert (verdicts(rig), rig.count(TicketRow)) == ([("a", "pass")], 0)


def test_two_servers_and_workers_that_leave_or_are_unfit(tmp_path, index, redis, postgresql_url):
    with Rig(tmp_path, index, redis.url, postgresql_url, lease=60) as rig:
        for name in "abc":
            rig.write_bug(name)
        rig.allow()
        health = {name: tmp_path / f"{name}.healthy" for name in ("cpu", "cuda")}
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            rig.start("worker", "--device", "cuda", FLEET__HEALTH_FILE=health["cuda"])
        worker = rig.start("worker", FLEET__HEALTH_FILE=health["cpu"])
        leader = rig.serve(free_port())
        eventually(lambda: "is now the planner" in leader.log.read_text())
        follower = rig.serve()

        rig.wait_for_a_task()
        eventually(lambda: any("no working GPU" in (each.problem or "") for each in rig.workers()))
        assert (health["cpu"].exists(), health["cuda"].exists()) == (True, False)
        worker.terminate()
        assert worker.wait() == 0
        assert (
            len(rig.workers()),
            rig.count(JobRow),
            rig.count(TicketRow, TicketRow.losses > 0),
        ) == (
            1,
            0,
            0,
        )
        assert not health["cpu"].exists()

        assert "planner" not in follower.log.read_text()
        kill(leader)
        rig.allow(everything=True)
        rig.start("worker")
        eventually(lambda: rig.is_done(3))
        assert verdicts(rig) == [(name, "pass") for name in "abc"]


def test_without_a_broker_serve_and_worker_are_the_halves_of_up(tmp_path, index):
    with Rig(tmp_path, index) as rig:
        rig.write_bug("a")
        worker, server = rig.start("worker"), rig.serve()
        eventually(lambda: httpx.get(f"{rig.site}/api/v1/bugs/a/history").json()["items"])
        (tmp_path / "others").mkdir()
        second = rig.start("sweep", CATALOG=f'["{tmp_path / "others"}"]')
        assert (second.wait(), "is at work in" in second.log.read_text()) == (2, True)
        assert httpx.get(f"{rig.site}/api/v1/bugs").json()["items"], "the refused sweep emptied the catalog"
        for process in (worker, server):
            process.terminate()
        assert (worker.wait(), server.wait()) == (0, 0)


@pytest.mark.parametrize(
    ("command", "fleet", "complaint"),
    [
        ("worker", {"BROKER": "redis://127.0.0.1:1"}, "a worker needs `fleet.token`"),
        ("up", {"BROKER": "redis://127.0.0.1:1"}, "run `serve` and `worker`"),
        ("serve", {"BROKER": "amqp://me:hunter22@127.0.0.1:1"}, "it must be a Redis address"),
        ("serve", {"BROKER": "redis://:hunter22/x@127.0.0.1:1"}, "percent-encoded"),
        ("serve", {"TOKEN": "hunter22"}, "16 or more"),
    ],
)
def test_bad_settings(monkeypatch, command, fleet, complaint):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    done = CliRunner().invoke(app, [command], env={f"COMPILEWATCH_FLEET__{k}": v for k, v in fleet.items()})
    assert (done.exit_code, complaint in done.output, "hunter22" in done.output) == (2, True, False)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_sandboxed_run_cannot_read_its_workers_secrets(tmp_path, device):
    readable = [Path(sys.prefix), Path(sys.base_prefix)]
    (tmp_path / "run").mkdir()
    policy = confinement.sandbox_policy(
        load_settings(data=tmp_path), inspect_machine(), device, readable, tmp_path / "run"
    )
    waiting = [sys.executable, "-c", "input()"]
    with subprocess.Popen(
        waiting, env={"COMPILEWATCH_FLEET__TOKEN": "secret"}, stdin=subprocess.PIPE
    ) as worker:
        script = f"""
from compilewatch_worker.harness.sandbox import enter, find_support
def readable():
    for name in ("environ", "mem", "maps"):
        try:
            yield open(f"/proc/{worker.pid}/{{name}}").close() or name
        except (PermissionError, FileNotFoundError):  # In its own namespace it sees no such process.
            pass
before = list(readable())
gaps = enter({policy!r}, find_support({policy!r}))
print(gaps or ("environ" in before, list(readable())))
"""
        found = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout
        worker.communicate(b"\n")
    if "Landlock is unavailable" in found:
        pytest.skip(found)
    assert found == "(True, [])\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "COMPILEWATCH_FLEET__TOKEN", "secret")
        assert "secret" not in confinement.base_variables(Path(sys.executable), device).values()


@pytest.mark.services
def test_a_worker_whose_own_server_is_down_is_not_counted_as_lost(tmp_path, redis):
    stand_in(tmp_path / "wheels", version="2.5.0+cpu")
    with Rig(tmp_path, tmp_path / "wheels", redis.url, lease=5) as rig:
        rig.write_bug("bug")
        rig.allow()
        rig.serve()
        port = free_port()
        its_server = rig.serve(port)
        rig.start("worker", FLEET__SERVER=f"http://127.0.0.1:{port}")
        rig.wait_for_a_task()
        kill(its_server)
        eventually(lambda: not rig.count(JobRow, JobRow.is_running))
        assert rig.rows(select(TicketRow.losses)) == [(0,)]
