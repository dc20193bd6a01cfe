"""Sweeps that never have time for everything, night after night."""

import threading
import time
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select, update

from compilewatch_common.settings import ChannelSettings
from compilewatch_common.settings.tables import AlertSettings
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.app import loop
from compilewatch_server.app.site import create_app
from compilewatch_server.bisection import plan as commit_plan
from compilewatch_server.bisection.clone import Clone
from compilewatch_server.db.models import (
    BisectionRow,
    BugRow,
    BuildRow,
    ChannelRow,
    CheckRow,
    ExplanationRow,
    JobRow,
    LogRow,
    OverrunRow,
    ProblemRow,
    QueueRow,
    RunRow,
    StrikeRow,
    TicketRow,
    WorkerRow,
    now,
)
from compilewatch_server.store import set_aside, tokens
from compilewatch_server.work import polling
from tests.server.app.nights import FOR_EVER, Nights
from tests.support.factories import report_worker, store
from tests.support.processes import eventually
from tests.support.repository import Repository

pytestmark = pytest.mark.database("sqlite", scenario="postgresql")
QUEUE = select(QueueRow.channel, QueueRow.urgency, QueueRow.runs).order_by(QueueRow.position)


@pytest.fixture
def nights(settings, tmp_path, time_machine, monkeypatch):
    time_machine.move_to(now())
    with Repository(tmp_path / "pytorch.git") as repository:
        nights = Nights(settings, tmp_path, repository, time_machine, monkeypatch)
        yield nights
        nights.service.close()


def names(nights):
    return [name for _, name in nights.begun]


def test_a_script_that_never_fits_is_never_blamed_and_holds_up_no_other(nights, caplog):
    nights.has_only_backups = True
    nights.write("a", "endless", "z")
    nights.costs["endless"] = FOR_EVER
    nights.publish()
    assert nights.sweep() == (True, True)
    assert "Results stored: 1. Runs left for the next sweep: 2 on the newest builds" in caplog.text
    assert nights.rows(QUEUE) == [("nightly", "newest", 1)] * 2
    for _ in range(set_aside.TASK_LOSSES):
        nights.publish()
        assert nights.sweep().is_well
        assert (sorted(names(nights)[:2]), names(nights)[2:]) == (["a", "z"], ["endless"])
    assert set(nights.rows(select(RunRow.bug_id, RunRow.verdict))) == {("a", "pass"), ("z", "pass")}
    assert set(nights.rows(select(TicketRow.losses, TicketRow.tries))) == {(0, 0)}
    assert [nights.rows(select(table)) for table in (JobRow, StrikeRow, WorkerRow, ProblemRow)] == [[]] * 4

    nights.costs.clear()
    assert nights.sweep() == (True, False)
    assert (names(nights), nights.rows(QUEUE), nights.rows(select(OverrunRow))) == (["endless"], [], [])


def test_each_nightly_begins_with_the_bugs_that_the_last_one_did_not_reach(nights):
    nights.write(*"abcde")
    nights.costs = dict.fromkeys("abcde", 450)
    finished = []
    for _ in range(3):
        nights.publish()
        nights.sweep()
        finished += names(nights)[:-1]
    assert finished == list("abcdea")


def test_a_bisection_ends_and_is_told_once_though_each_nightly_takes_all_the_time(nights, hook, monkeypatch):
    # git is slower than the planner waits for, as it is when it must fetch.
    span = Clone.span
    monkeypatch.setattr(commit_plan, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(Clone, "span", lambda *given: time.sleep(0.2) or span(*given))
    nights.service.settings.alerts = AlertSettings(**hook.settings)
    with nights.service.database.write() as session:
        bearer = {"Authorization": f"Bearer {tokens.create(session, 'tests')}"}
    hook.subscribe(TestClient(create_app(nights.service.web)), bearer)
    nights.has_only_backups = True
    nights.write("bug")
    nights.publish()
    nights.sweep()
    nights.write(*"wxyz")
    nights.costs = {"bug": 110} | dict.fromkeys("wxyz", 400)
    *_, (_, shas), _ = [nights.publish(letters) for letters in ("P", "PPFF", "F")]
    firsts = []
    while nights.rows(select(BisectionRow.stage)) != [("done",)]:
        assert len(firsts) < 20, "the bisection is starved"
        newest, _ = nights.publish("F")
        assert nights.sweep() == (True, True)
        assert ("nightly", "newest") in {row[:2] for row in nights.rows(QUEUE)}
        firsts.append(nights.begun[0][0] == newest)
    [(finding,)] = nights.rows(select(BisectionRow.finding))
    assert [commit.sha for commit in Finding.model_validate(finding).commits] == [shas[2]]
    assert firsts.count(True) >= len(firsts) // 3, "the newest nightly has lost its place"
    nights.costs.clear()
    nights.sweep()
    told = [(digest["follow_up"], each["type"]) for digest in hook.digests for each in digest["changes"]]
    assert told in ([(False, "regressed")], [(False, "regressed"), (True, "regressed")])
    assert len(hook.ids) == len(set(hook.ids))


def test_work_goes_by_urgency_and_an_explanation_that_never_fits_gives_way(nights):
    nights.service.settings.explanations.automatic = True
    nights.channel.backfill = 2
    nights.write("bug1", "bug2")
    nights.costs = {"explain bug1": FOR_EVER}
    (old, _), (new, _) = nights.publish("F"), nights.publish("F")
    assert nights.sweep().is_well
    order = list(dict.fromkeys(nights.begun))
    assert order == [(new, "bug1"), (new, "bug2"), (old, "bug1"), (old, "bug2"), (new, "explain bug1")]
    assert nights.sweep().is_well
    assert names(nights) == ["explain bug2", "explain bug1"]
    assert nights.rows(select(ExplanationRow.bug_id)) == [("bug2",)]


def test_a_build_that_never_installs_is_said_to_have_stalled_a_sweep_and_then_gives_way(nights):
    nights.channel.backfill = 2
    nights.write("a")
    (old, _), (new, _) = nights.publish(), nights.publish()
    nights.costs[f"install {new}"] = FOR_EVER
    nights.sweep()
    problems = TestClient(create_app(nights.service.web)).get("/api/v1/operations").json()["problems"]
    assert "before it had a single result" in {each["kind"]: each["text"] for each in problems}["sweep"]
    nights.sweep()
    assert (nights.begun, nights.rows(select(ProblemRow))) == ([(old, "a")], [])


@pytest.mark.parametrize("is_configured", [True, False])
def test_two_devices_take_turns_without_touching_each_others_queue_or_problems(nights, is_configured):
    gpu = ChannelSettings(name="gpu", device="cuda", index=nights.channel.index, backfill=1)
    nights.service.settings.channel = [nights.channel, gpu] if is_configured else []
    nights.write("a")
    nights.publish()
    nights.costs["a"] = FOR_EVER
    nights.sweep(gpu, "cuda")
    with nights.service.database.write() as session:
        session.execute(update(ChannelRow).values(problem="its index did not answer"))
    nights.sweep(device="cpu")
    assert nights.rows(QUEUE) == [("nightly", "newest", 1), ("gpu", "newest", 1)]
    nights.costs.clear()
    nights.sweep(device="cpu")
    assert nights.rows(QUEUE) == [("gpu", "newest", 1)]
    assert nights.rows(select(ProblemRow.subject)) == [("cuda",)]
    troubled = select(ChannelRow.name).where(
        ChannelRow.problem.is_not(None), ChannelRow.polled_at.is_not(None)
    )
    assert nights.rows(troubled) == [("gpu",)]

    nights.sweep()
    assert (len(nights.rows(QUEUE)), len(nights.rows(troubled))) == (is_configured, is_configured)


def test_an_index_that_answers_late_takes_back_the_job_on_yesterdays_nightly(nights, monkeypatch):
    nights.write(*"abc")
    old, _ = nights.publish()
    nights.costs["a"] = 600
    nights.costs["b"] = 600
    nights.sweep()
    new, _ = nights.publish()
    discover, has_begun = polling.discover, threading.Event()

    class Costs(dict):
        def get(self, name, default):
            if name == "b" and not has_begun.is_set():
                has_begun.set()
                eventually(lambda: not nights.rows(select(JobRow)))
            return default

    nights.costs = Costs()
    monkeypatch.setattr(loop, "_POLL_SECONDS_IF_LIMITED", 0)
    monkeypatch.setattr(polling, "discover", lambda *given: has_begun.wait() and discover(*given))
    nights.sweep()
    assert nights.begun == [(old, "b"), (new, "c"), (new, "a"), (new, "b")]


def test_a_sweep_does_the_upkeep_of_a_server(nights):
    nights.write("a")
    version, _ = nights.publish()
    nights.sweep()
    store(nights.service, version, "I", bug="a", channel="nightly", log="an old log")
    long_ago = now() - timedelta(days=200)
    with nights.service.database.write() as session:
        report_worker(session, "gone", ["cpu"], "")
        check = CheckRow(id="old", token="", files={}, patch="", notes=[], expires_at=long_ago)
        check.build = session.scalars(select(BuildRow)).one()
        session.add(check)
        session.execute(update(WorkerRow).values(seen_at=long_ago))
        session.execute(update(LogRow).values(used_at=long_ago))
        session.execute(update(BugRow).values(problem="ValueError: it has passed since"))
    logs = len(nights.rows(select(LogRow.id)))
    assert nights.sweep().is_well
    assert len(nights.rows(select(LogRow.id))) == logs - 1
    assert (nights.rows(select(CheckRow.id)), nights.rows(select(WorkerRow.name))) == ([], [])
    assert nights.rows(select(BugRow.problem)) == [(None,)]
