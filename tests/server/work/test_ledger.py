"""Each attempt is run by one worker at a time and stored once, whatever order things happen in."""

import random
from datetime import timedelta

import pytest
from sqlalchemy import select

from compilewatch_server.db.models import JobRow, TicketRow, WorkerRow, now
from compilewatch_server.store import set_aside
from compilewatch_server.work import leases
from tests.support.factories import CODE, list_builds
from tests.support.patches import SMALL


def expire_all(desk):
    with desk.service.database.write() as session:
        return leases.expire(session, desk.service.ledger, now() + timedelta(seconds=1))


def lose(desk, slots=1):
    job = desk.hand_out()
    assert desk.beat("a", job, slots=slots).may_run
    desk.beat("a", slots=slots)


def test_a_message_that_arrives_twice_runs_once(desk):
    desk.stock("x")
    job = desk.hand_out()
    assert desk.hand_out() is None
    assert not desk.beat("gpu", job, devices=["cuda"]).may_run
    assert [desk.beat(name, job).may_run for name in "aba"] == [True, False, True]
    assert [desk.post(desk.results(job)).stored for _ in range(2)] == [1, 0]
    desk.beat("a")
    assert not desk.beat("a", job).may_run
    assert desk.runs() == [("x", "pass")]
    assert desk.rows(select(JobRow.id)) == desk.rows(select(TicketRow.id)) == []


def test_a_result_that_outlives_its_job_is_kept_and_its_repeat_is_not(desk):
    desk.stock("xyz")
    first = desk.hand_out()
    desk.beat("a", first)
    expire_all(desk)
    assert not desk.beat("a", first).may_run
    x, y, z = desk.results(first)
    stale_plan = desk.plan()
    assert desk.post([x]).stored == 1

    second = desk.hand_out(stale_plan)
    assert [task.bug.id for task in second.tasks] == ["y", "z"]
    assert desk.hand_out(stale_plan) is None  # As a second planner would.
    assert desk.post([y]).stored == 1
    assert desk.post(desk.results(second, "S")).model_dump() == {"stored": 1, "ignored": 1, "refused": {}}
    assert desk.post([z]).ignored == 1
    assert desk.runs() == [("x", "pass"), ("y", "pass"), ("z", "skip")]


@pytest.mark.database("sqlite")
@pytest.mark.parametrize("seed", range(3))
def test_no_order_of_mishaps_loses_or_doubles_a_result(desk, seed):
    desk.stock("uvwxyz")
    chance, jobs, plans, spooled = random.Random(seed), [], [], []
    for _ in range(70):
        match chance.randrange(6):
            case 0:
                plans.append(desk.plan())
            case 1 if plans:
                jobs += filter(None, [desk.hand_out(chance.choice(plans))])
            case 2 if jobs:
                job = chance.choice(jobs[-2:])
                spooled += desk.results(job) * desk.beat(chance.choice("ab"), job).may_run
            case 3 if spooled:
                desk.post(chance.choices(spooled, k=2))
            case 4:
                expire_all(desk)
    expire_all(desk)
    with desk.service.database.write() as session:
        set_aside.retry(session)
    if last := desk.hand_out():
        spooled += desk.results(last)
    desk.post(spooled)
    assert [run for run in desk.runs() if run[1] != "infra"] == [(bug, "pass") for bug in "uvwxyz"]


def test_only_the_tasks_that_were_running_are_blamed_and_only_for_a_loss(desk):
    desk.stock("wxyz")
    losses = select(TicketRow.bug_id).where(TicketRow.losses > 0).order_by(TicketRow.bug_id)
    desk.hand_out(worker="a")
    assert expire_all(desk) == ["a"]
    for ending in ("declined", "is_leaving"):
        job = desk.hand_out()
        desk.beat("a", job)
        desk.beat("a", **{ending: job.id if ending == "declined" else True})
    assert desk.rows(losses) == desk.rows(select(WorkerRow.name)) == []

    job = desk.hand_out()
    desk.beat("a", job, slots=2)
    desk.post(desk.results(job)[1:2])
    expire_all(desk)
    assert desk.rows(losses) == [("w",), ("y",)]


def test_a_job_in_a_workers_own_queue_does_not_wait_for_it(desk):
    desk.stock("x")
    desk.hand_out(worker="a")
    desk.stock("y")
    other = desk.hand_out()
    desk.beat("a")
    assert len(desk.rows(select(JobRow.id))) == 2
    desk.beat("a", other)
    assert desk.rows(select(JobRow.id)) == [(other.id,)]


def test_a_deadly_bug_is_set_aside_until_it_is_retried_or_changed(desk):
    desk.stock("x")
    for _ in range(set_aside.TASK_LOSSES):
        assert desk.set_aside() == desk.runs() == []
        lose(desk)
    assert (desk.set_aside(), desk.hand_out()) == ([("x", "2.5.0")], None)
    assert desk.runs() == [("x", "infra")] * set_aside.TASK_LOSSES

    with desk.service.database.write() as session:
        assert set_aside.retry(session, ["other"]) == []
        assert [each.bug for each in set_aside.retry(session, ["x"])] == ["x"]
    for _ in range(set_aside.TASK_LOSSES):
        lose(desk)
    assert desk.set_aside() == [("x", "2.5.0")]
    (desk.service.settings.own_catalog / "x.py").write_text(CODE + "print()\n")
    desk.service.catalog.refresh()
    assert desk.set_aside() == []
    assert desk.hand_out()


def test_a_deadly_build_is_set_aside_before_every_bug_has_had_its_turn(desk):
    desk.stock("uvwxyz")
    for _ in range(set_aside.BUILD_LOSSES):
        lose(desk)
    assert (desk.set_aside()[0], desk.hand_out()) == ((None, "2.5.0"), None)
    with desk.service.database.write() as session:
        set_aside.retry(session)
    assert len(desk.hand_out().tasks) == 6


def test_workers_lost_all_at_once_do_not_condemn_a_build(desk):
    for n in range(set_aside.BUILD_LOSSES):
        desk.stock([f"x{n}", f"y{n}"])
        desk.beat(f"w{n}", desk.hand_out())
    expire_all(desk)
    assert desk.set_aside() == []


def test_a_worker_with_another_harness_gets_no_job_and_is_told_why(desk):
    desk.stock("x")
    answer = desk.beat("a", desk.hand_out(), harness_version=0)
    assert not answer.may_run
    assert "its harness is version 0" in answer.refusal
    assert desk.rows(select(WorkerRow.problem)) == [(answer.refusal,)]


def test_a_check_goes_through_the_fleet_and_one_that_kills_workers_ends(desk, client, bearer):
    desk.service.settings.channel = [list_builds(desk.service, ["2.5.0"])]

    def ask():
        asked = {"script": CODE, "torch": "2.5", "patch": SMALL}
        return client.post("/api/v1/checks", json=asked, headers=bearer).headers["location"]

    address, states = ask(), []
    while job := desk.hand_out():
        states.append(client.get(address).json()["state"])
        desk.beat(job=job)
        states.append(client.get(address).json()["state"])
        assert desk.post(desk.results(job, "P" if job.target.overlay else "F")).stored == len(job.tasks)
        desk.beat()
    assert (states[:2], client.get(address).json()["fixed"], desk.runs()) == (
        ["queued", "running"],
        ["script"],
        [],
    )

    address = ask()
    while job := desk.hand_out():
        desk.beat(job=job)
        desk.beat()
    assert (client.get(address).json()["not_run"], desk.set_aside()) == (1, [])
