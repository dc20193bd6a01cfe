"""Checks through the API and the real planner, with a worker that only reports."""

import threading
from datetime import timedelta

import pytest
import time_machine
from sqlalchemy import func, select

from compilewatch_common.bugs import Metadata, render_bug
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.checks.store import delete_expired
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    CheckItemRow,
    CheckRow,
    CommitRunRow,
    NeedRow,
    RunRow,
    now,
)
from tests.server.alerts.story import new_bearer
from tests.support.factories import BUG, CODE, FINDINGS, counted, list_builds, write_bug
from tests.support.loops import one_machine
from tests.support.patches import SMALL, diff


class Worker:
    """`letters` gives each bug's finding without the patch and with it."""

    def __init__(self, service, versions=("2.5.0",), **letters):
        self.service, self.letters, self.tasks, self.compiler = service, letters, [], "g++ 12"
        self.on_task, self.python = lambda task: None, "3.11.7"
        for name in letters.keys() - {"script"}:
            write_bug(service, name, f"{CODE}# {name}\n")
        service.settings.channel = [list_builds(service, versions)]

    def __call__(self, job, reporter):
        for task in job.tasks:
            self.tasks.append((job.target.build.version, task, job.target.overlay))
            self.on_task(task)
            found = self.letters[task.bug.id][job.target.overlay is not None]
            found = FINDINGS[found] if isinstance(found, str) else found
            here = Environment(compiler=self.compiler, python=self.python)
            reporter.result(task, Outcome(**found, fresh=task.fresh, environment=here, log="the log"))

    def work(self):
        one_machine(self.service, self, self.service.settings.channel).work()
        return self

    def attempts(self, bug, is_patched):
        return [t for _, t, overlay in self.tasks if t.bug.id == bug and bool(overlay) == is_patched]


@pytest.fixture
def ask(client, bearer):
    return lambda **fields: client.post("/api/v1/checks", json={"torch": "2.5"} | fields, headers=bearer)


def read(client, answer, **query):
    return client.get(answer.headers["location"], params=query).json()


def count(service, table):
    with service.database.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def test_a_script_is_queued_run_confined_and_kept_out_of_the_catalog(service, client, ask):
    worker, states = Worker(service, script="F"), []
    answer = ask(script="\ufeff" + CODE.replace("\n", "\r\n"))
    assert (answer.status_code, answer.json()["state"], answer.json()["script"]) == (202, "queued", CODE)
    worker.on_task = lambda task: states.append((read(client, answer)["state"], task.needs_sandbox))
    worker.work()
    check = read(client, answer)
    assert (states, check["state"], check["torch"], check["fixed"]) == (
        [("running", True)],
        "done",
        "2.5.0",
        None,
    )
    assert [(v["bug"], v["verdict"], v["signature"], v["log"]) for v in check["verdicts"]] == [
        ("script", "fail", BUG, "the log")
    ]
    assert (count(service, BugRow), count(service, RunRow)) == (0, 0)


def test_a_script_for_cuda_that_passes_on_the_cpu_is_a_skip(service, client, ask):
    worker = Worker(service, script=[FINDINGS["P"] | {"moved_from": "cuda"}])
    answer = ask(script=CODE)
    worker.work()
    [verdict] = read(client, answer)["verdicts"]
    assert (verdict["verdict"], "says nothing about CUDA" in verdict["reason"]) == ("skip", True)


def test_a_patch_is_tried_on_the_whole_catalog_and_each_difference_confirmed(service, client, ask):
    worker = Worker(service, mended="FP", hurt="PF", dodged="FE", same="FF").work()
    worker.tasks.clear()
    runs = count(service, RunRow)
    answer = ask(patch=SMALL + diff("test/test_a.py", "a\n", "b\n"))
    worker.work()
    check = read(client, answer)
    lists = [check[name] for name in ("fixed", "broken", "falls_back", "changed", "unchanged", "not_run")]
    assert lists == [["mended"], ["hurt"], ["dodged"], [], 1, 0]
    assert check["summary"] == "fixes 1, breaks 1, 1 only by falling back, 1 unchanged"
    assert "test/test_a.py" in check["notes"][0]
    for side in (False, True):
        assert [task.fresh for task in worker.attempts("mended", side)] == [False, False, True]
        assert not any(task.reuses_kernels for task in worker.attempts("mended", side)[1:])
    assert [task.timed for task in worker.attempts("mended", True)] == [True, False, False]
    assert (len(worker.attempts("same", False)), len(worker.attempts("same", True))) == (0, 1)
    assert (count(service, RunRow), count(service, CommitRunRow)) == (runs, 0)


@pytest.mark.parametrize("python", ["3.11.7", "3.12.1"])
def test_compile_work_is_held_against_a_stored_count_only_from_the_same_python(service, client, ask, python):
    sides = [FINDINGS["P"] | {"timings": counted(inductor)} for inductor in (600, 700)]
    worker = Worker(service, busy=sides).work()
    worker.python = python
    answer = ask(patch=SMALL)
    worker.work()
    work, page = read(client, answer)["compile_work"], client.get(answer.json()["url"]).text
    expected = {"ratio": 1.1, "bugs": 1, "moved": [{"bug": "busy", "ratio": 1.1, "layer": "inductor"}]}
    assert work == (expected if python == "3.11.7" else None)
    assert ("+10.0%, most in Inductor" in page) == bool(work)


def test_results_from_an_unlike_machine_are_no_baseline(service, ask):
    worker = Worker(service, same="FF").work()
    worker.compiler, worker.tasks = "g++ 14", []
    ask(patch=SMALL, bugs=["same"])
    assert len(worker.work().attempts("same", False)) == 1


@pytest.mark.parametrize("trouble", ["patch", "blind", "broken"])
def test_a_patched_build_that_cannot_be_used_ends_the_check_with_the_cause(service, client, ask, trouble):
    unusable = {"verdict": "infra", "trouble": trouble, "reason": "the cause"}
    worker = Worker(service, one=("F", unusable), two=("P", unusable))
    answer = ask(patch=SMALL)
    worker.work()
    check = read(client, answer)
    assert (check["state"], check["fixed"], check["not_run"], check["summary"]) == ("done", [], 2, None)
    assert check["problem"].endswith("the cause")
    assert client.get("/api/v1/operations").json()["problems"] == []


def test_mishaps_end_a_check_too(service, client, ask):
    worker, answer = Worker(service, script="I"), ask(script=CODE)
    assert (len(worker.work().tasks), read(client, answer)["verdicts"][0]["verdict"]) == (2, "infra")


def test_a_check_goes_ahead_of_backfill_even_of_the_job_under_way(service, ask):
    worker = Worker(service, ("2.4.0", "2.5.0"), script="P", a="P", b="P", c="P")
    worker.on_task = lambda task: len(worker.tasks) == 4 and ask(script=CODE)
    order = [(version, task.bug.id) for version, task, _ in worker.work().tasks]
    assert order[3:] == [("2.4.0", "a"), ("2.5.0", "script"), ("2.4.0", "b"), ("2.4.0", "c")]


def test_backfill_gives_way_to_a_check_though_a_bisection_wants_the_same_build(service, ask):
    worker = Worker(service, ("2.4.0", "2.5.0"), script="P", a="P", b="P", c="P", d="P")
    with service.database.write() as session:
        old = session.scalar(select(BuildRow.id).filter_by(version="2.4.0"))

    def on_task(_):
        if len(worker.tasks) == 4:  # Its first run on the newest build has been assessed.
            with service.database.write() as session:
                need = {"urgency": int(Urgency.BISECTION), "fresh": [False], "low": "2.4.0", "high": "2.5.0"}
                session.add(NeedRow(bug_id="c", build_id=old, **need))
        if len(worker.tasks) == 6:
            ask(script=CODE)

    worker.on_task = on_task
    order = [task.bug.id for _, task, _ in worker.work().tasks]
    assert order[4:] == ["c", "a", "script", "b", "d"]


def test_waiting_ends_when_the_check_does_or_the_time_is_up(service, client, ask):
    worker, answer = Worker(service, script="P"), ask(script=CODE)
    assert read(client, answer, wait=0.1)["state"] == "queued"
    (later := threading.Timer(0.2, worker.work)).start()
    assert read(client, answer, wait=300)["state"] == "done"
    later.join()


def test_each_token_has_its_own_limits_and_checks_expire(service, client, ask):
    worker = Worker(service, script="P")
    service.settings.checks.at_once, service.settings.checks.per_day = 2, 3
    first, _, third = (ask(script=CODE) for _ in range(3))
    assert (third.status_code, "2 unfinished" in third.text, "retry-after" in third.headers) == (
        429,
        True,
        True,
    )
    other = new_bearer(service, "other", "bugs")
    assert (
        client.post("/api/v1/checks", json={"script": CODE, "torch": "latest"}, headers=other).status_code
        == 202
    )
    worker.work()
    assert [ask(script=CODE).status_code for _ in range(2)] == [202, 429]
    with time_machine.travel(now() + timedelta(days=8)):
        assert client.get(first.headers["location"]).status_code == 404
        assert len(worker.work().tasks) == 3
        with service.database.write() as session:
            delete_expired(session)
    assert (count(service, CheckRow), count(service, CheckItemRow)) == (0, 0)


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({}, 422, "give a script"),
        ({"script": CODE, "bugs": ["one"]}, 422, "not both"),
        ({"script": "def f(:"}, 422, "invalid Python"),
        ({"bugs": ["absent"]}, 404, "absent"),
        ({"script": CODE, "torch": "1.13"}, 422, "offers torch 1.13"),
        ({"script": CODE, "device": "cuda"}, 422, "no cuda channel"),
        ({"patch": diff("c10/core/Device.cpp", "a\n", "b\n")}, 422, "C++ build"),
    ],
)
def test_a_bad_request_is_refused_and_stores_nothing(service, ask, fields, status, cause):
    Worker(service, one="P")
    answer = ask(**fields)
    assert (answer.status_code, cause in answer.json()["detail"], count(service, CheckRow)) == (
        status,
        True,
        0,
    )


def test_a_token_is_needed(client):
    assert client.post("/api/v1/checks", json={"script": CODE, "torch": "2.5"}).status_code == 401


def test_the_status_route_says_when_a_run_is_pending(service, client):
    worker = Worker(service, ("2.5.0", "2.5.1"), one="P")

    def pending(torch):
        return client.get("/api/v1/bugs/one/status", params={"torch": torch}).json()["pending"]

    assert [pending(each) for each in ("2.5.1", "2.5.0", "2.9.0")] == [True, False, False]
    worker.work()
    assert not pending("2.5.1")


def test_a_script_with_the_suite_key_is_refused_wherever_it_is_submitted(service, client, ask, bearer, token):
    Worker(service)
    script = render_bug(Metadata(suite=f"tiny@{'0' * 16}"), CODE)
    answers = [
        ask(script=script),
        client.post("/checks", data={"script": script, "torch": "2.5", "token": token}),
        client.post("/api/v1/bugs", json={"report": script}, headers=bearer),
        client.post("/add", data={"report": script, "token": token, "action": "add"}),
    ]
    assert [(each.status_code, "only a server writes" in each.text) for each in answers] == [(422, True)] * 4


def test_such_a_check_from_before_the_upgrade_ends_and_holds_up_no_other(service, client, ask):
    worker, old = Worker(service, script="P"), ask(script=CODE)
    with service.database.write() as session:
        session.scalars(select(CheckRow)).one().script = render_bug(Metadata(suite=f"tiny@{'0' * 16}"), CODE)
    new = ask(script=CODE)
    assert len(worker.work().tasks) == 1
    assert "only a server writes" in read(client, old)["problem"]
    assert read(client, new)["verdicts"][0]["verdict"] == "pass"


def test_a_long_log_keeps_its_end_and_says_what_is_left_out(service, client, ask):
    answer, log = Worker(service) and ask(script=CODE), "start" + "." * 50_000 + "the error"

    def run(job, reporter):
        reporter.result(job.tasks[0], Outcome(**FINDINGS["F"], log=log))

    one_machine(service, run, service.settings.channel).work()
    start, mark, end = read(client, answer)["verdicts"][0]["log"].split("\n")
    assert (start[:5], end[-9:]) == ("start", "the error")
    assert mark == f"[{len(log) - len(start) - len(end):,} characters left out]"


def test_checks_that_no_worker_takes_are_shown_and_can_be_listed_and_cancelled(service, client, ask, bearer):
    worker = Worker(service, script="P")
    ids = [ask(script=CODE).json()["id"] for _ in range(5)]
    view, page = client.get("/api/v1/operations"), client.get("/operations").text
    assert (view.json()["check_count"], [each["kind"] for each in view.json()["problems"]]) == (5, ["worker"])
    assert not ("Nothing is waiting" in page or "No problem is known" in page)
    assert not any(key in page + view.text for key in ids)  # Whoever has an id can read the script.

    def listed(headers):
        first = client.get("/api/v1/checks", params={"limit": 3}, headers=headers).json()
        rest = first["next"] and client.get(
            "/api/v1/checks", params={"cursor": first["next"]}, headers=headers
        )
        return [each["id"] for each in first["items"] + (rest.json()["items"] if rest else [])]

    stranger, operator = new_bearer(service, "other", "bugs"), new_bearer(service, "root", "operator")
    assert (listed(bearer), listed(stranger), listed(operator)) == (ids, [], ids)
    asking = [(0, {}), (0, stranger), (0, bearer), (0, bearer), (1, operator)]
    statuses = [client.delete(f"/api/v1/checks/{ids[n]}", headers=who).status_code for n, who in asking]
    assert (statuses, listed(bearer)) == ([401, 404, 204, 204, 204], ids[2:])
    assert ask(script=CODE).status_code == 202
    assert len(worker.work().tasks) == 4
    assert client.get(f"/api/v1/checks/{ids[0]}").json()["cancelled"]
    assert client.delete(f"/api/v1/checks/{ids[2]}", headers=bearer).status_code == 409


@pytest.mark.parametrize("script", [CODE, render_bug(Metadata(labels=["mine"]), CODE)])
def test_a_script_added_from_a_check_gets_its_title_and_the_failure_found(
    service, client, ask, token, script
):
    worker, answer = Worker(service, script="F"), ask(script=script)
    worker.work()
    page = client.post(
        f"/checks/{answer.json()['id']}", data={"token": token, "title": ' The "sine"\nfails '}
    )
    bug = client.get(f"/api/v1{page.url.path}").json()
    assert (bug["title"], bug["id"].startswith("the-sine-fails")) == ('The "sine" fails', True)
    assert (bug["reported_kind"], bug["reported_error"], bug["reported_version"]) == ("error", BUG, "2.5.0")
    assert bug["notes"] == []
