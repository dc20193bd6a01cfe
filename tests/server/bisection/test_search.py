"""From two nightlies to one commit, through the planner and the database."""

import shutil
import threading
from datetime import timedelta

import pytest
from sqlalchemy import select

from compilewatch_server.app.service import Service
from compilewatch_server.bisection.clone import Clone
from compilewatch_server.db.models import BisectionRow, BuildRow, ChangeRow, EventRow, NeedRow, RunRow, now
from compilewatch_server.results import requested
from compilewatch_server.store import problems
from tests.support.factories import CODE, write_bug
from tests.support.processes import eventually

pytestmark = pytest.mark.database("sqlite", scenario="postgresql")
sqlite_only = pytest.mark.database("sqlite")


class Killed(BaseException):
    pass


def named(finding):
    return finding.conclusion, [commit.sha for commit in finding.commits]


def work_until_overlay(world, count):
    def run_job(job, reporter):
        if job.target.overlay and len(world.laid) == count:
            raise Killed
        world.run_job(job, reporter)

    with pytest.raises(Killed):
        world.work(run_job)


def test_one_of_64_commits_is_named_after_both_ends_are_proven(world):
    shas = world.two_nightlies("P" * 41 + "F" * 24)
    finding = world.finding()
    assert named(finding) == ("commit", [shas[41]])
    assert finding.sentence == f"The cause is commit {shas[41][:12]}: Change 41"
    assert finding.compare_url == f"https://github.com/pytorch/pytorch/compare/{shas[0]}...{shas[64]}"
    assert finding.confidence > 0.99
    assert set(world.laid[:2]) == {shas[0], shas[64]}
    assert len(set(world.laid)) == 2 + 6
    with world.service.database.read() as session:
        assert set(session.scalars(select(BuildRow.main_commit))) == {shas[0], shas[64]}
        assert list(session.scalars(select(EventRow.type))) == ["found", "final"]
    assert not world.coordinator.advance()


@sqlite_only
@pytest.mark.parametrize(
    ("letters", "conclusion", "culprits"),
    [
        ("FFFFFPP", "commit", [5]),
        ("PF", "commit", [1]),
        ("PPPIIPPFF", "commit", [7]),
        ("PPIOSFF", "commit_range", [2, 3, 4, 5]),
        ("FFFOO", "commit", [3]),
    ],
)
def test_fixes_other_failures_and_commits_that_cannot_be_tested(world, letters, conclusion, culprits):
    shas = world.two_nightlies(letters)
    assert named(world.finding()) == (conclusion, [shas[number] for number in culprits])


@sqlite_only
def test_a_native_cause_lists_the_commits_that_touch_other_files_and_the_packages(world):
    commit = world.repository.commit
    commit("Start", {"torch/state.py": "P"})
    world.nightly(packages={"torch": "1", "sympy": "1.13", "numpy": "2", "gone": "1"})
    commit("Python", {"torch/_inductor/ir.py": "", "test/test_ir.py": "", "docs/ir.md": ""})
    kernel = commit("Kernel", {"aten/src/ATen/native/UnaryOps.cpp": ""})
    header = commit("Header", {"torch/csrc/inductor/cpp_prefix.h": ""})
    newer = world.nightly(packages={"torch": "2", "sympy": "1.14", "numpy": "2"})
    world.behave = lambda version, files: "F" if version == newer else "P"
    finding = world.finding()
    assert named(finding) == ("native", [header, kernel])
    assert [tuple(dict(p).values()) for p in finding.packages] == [
        ("gone", "1", None),
        ("sympy", "1.13", "1.14"),
    ]


@sqlite_only
def test_a_wheel_that_differs_from_its_commit_does_not_get_a_commit_blamed(world):
    world.repository.commit("Start", {"torch/state.py": "P"})
    world.nightly()
    world.repository.commit("Touch the file", {"torch/state.py": "E"})
    world.repository.commits[world.builds[world.nightly()]].files["torch/state.py"] = b"F"
    assert named(world.finding()) == ("native", [])


@sqlite_only
@pytest.mark.parametrize("works_on_older", [True, False])
def test_the_older_build_is_tried_when_old_files_do_not_run_on_the_newer(world, works_on_older):
    shas = world.two_nightlies("PPFF")
    older, newer = world.builds
    broken = {(newer, b"0")} | (set() if works_on_older else {(older, b"3")})
    usual = world.behave
    world.behave = lambda v, files: "I" if (v, files["torch/counter.py"]) in broken else usual(v, files)
    assert named(world.finding()) == (("commit", [shas[2]]) if works_on_older else ("commit_range", shas[1:]))


@sqlite_only
def test_bugs_share_overlays_and_a_restart_repeats_nothing(world):
    write_bug(world.service, "twin", CODE + "# Another script.\n")
    shas = world.two_nightlies("PPPPPFFFF")
    work_until_overlay(world, 3)
    with world.service.database.read() as session:
        interim = [row.finding for row in session.scalars(select(BisectionRow))]
    assert [(each["conclusion"], each["commit_count"]) for each in interim] == [(None, 4)] * 2
    assert not world.coordinator.advance()

    before, world.service = list(world.laid), Service(world.service.settings)
    assert not world.coordinator.advance()
    assert [named(finding) for finding in world.findings()] == [("commit", [shas[5]])] * 2
    assert not {shas[0], shas[8]} & set(world.laid[len(before) :])
    assert all(
        {task.bug.id for task in job.tasks} == {"bug", "twin"} for job in world.jobs if job.target.overlay
    )
    world.service.database.engine.dispose()


@sqlite_only
def test_an_edited_script_leaves_no_needs_behind(world):
    world.two_nightlies("PPFF")
    work_until_overlay(world, 0)
    write_bug(world.service, code=CODE + "print()\n")
    assert world.coordinator.advance()
    with world.service.database.read() as session:
        assert session.scalars(select(NeedRow).where(NeedRow.commit != "")).all() == []


@sqlite_only
def test_a_clone_that_vanishes_puts_the_search_off_until_it_is_back(world, github, time_machine):
    world.service.settings.bisection.clone = clone = world.repository.folder.with_name("copy.git")
    shas = world.two_nightlies("PPFF")
    shutil.copytree(world.repository.folder, clone)
    work_until_overlay(world, 1)
    shutil.rmtree(clone)
    finding = world.finding()
    assert named(finding) == ("adjacent", shas[1:])
    assert finding.note == "The clone could not be read; the server's log says why."
    shutil.copytree(world.repository.folder, clone)
    time_machine.move_to(now() + timedelta(minutes=6))
    assert named(world.finding()) == ("commit", [shas[2]])


@sqlite_only
@pytest.mark.parametrize("is_asked", [True, False])
def test_without_automatic_only_a_requested_bisection_runs_commits(world, is_asked):
    world.service.settings.bisection.automatic = False
    shas = world.two_nightlies("PPFF")
    if is_asked:
        with world.service.database.write() as session:
            requested.request(session, "bug", *world.builds)
    expected = [("commit", [shas[2]])] * 2 if is_asked else [("adjacent", shas[1:])]
    assert [named(finding) for finding in world.findings()] == expected
    assert bool(world.laid) == is_asked


def test_bugs_with_one_new_failure_share_one_search(world):
    for name in ("second", "third", "fourth"):
        write_bug(world.service, name, CODE + f"# The {name} script.\n")
    shas = world.two_nightlies("PPPOO")
    findings = world.findings()
    assert [named(finding) for finding in findings] == [("commit", [shas[3]])] * 4
    assert [finding.searched_with for finding in findings] == [None, "bug", "bug", "bug"]
    assert {task.bug.id for job in world.jobs if job.target.overlay for task in job.tasks} == {"bug"}
    with world.service.database.read() as session:
        assert list(session.scalars(select(ChangeRow.cause_id))) == [1] * 4


@sqlite_only
@pytest.mark.parametrize("slow", ["message", "overlay"])
def test_a_new_bug_is_run_while_git_hangs(world, monkeypatch, slow):
    has_begun, may_go_on, usual = threading.Event(), threading.Event(), getattr(Clone, slow)

    def hang(*arguments):
        has_begun.set()
        may_go_on.wait()
        return usual(*arguments)

    def has_run():
        with world.service.database.read() as session:
            return session.scalar(select(RunRow.id).filter_by(bug_id="late"))

    monkeypatch.setattr(Clone, slow, hang)
    shas = world.two_nightlies("PPFF")
    working = threading.Thread(target=world.work, daemon=True)
    working.start()
    eventually(has_begun.is_set)
    write_bug(world.service, "late")
    eventually(has_run)
    may_go_on.set()
    working.join()
    assert [named(finding) for finding in world.findings()] == [("commit", [shas[2]])] * 2


@pytest.mark.parametrize("prompt", ["time", "request", "restart"])
def test_a_search_that_github_stopped_is_listed_and_resumes(world, github, time_machine, prompt):
    def listed():
        with world.service.database.read() as session:
            return [problem.text for problem in problems.standing(session)]

    world.two_nightlies("PPF")
    github.remaining["core"] = 0
    assert (world.finding().commits, "rate limit is used up" in listed()[0]) == ([], True)
    github.remaining["core"] = 60
    assert world.finding().commits == []
    if prompt == "time":
        time_machine.move_to(now() + timedelta(minutes=61))
    elif prompt == "request":
        with world.service.database.write() as session:
            requested.request(session, "bug", *world.builds)
    else:
        world.restart()
    assert ({finding.commit_count for finding in world.findings()}, listed()) == ({2}, [])


@sqlite_only
def test_the_commit_that_ends_a_fallback_is_found(world):
    world.repository.commit("The bug", {"torch/state.py": "F"})
    world.nightly()
    shas = world.two_nightlies("EEEPP")
    assert named(world.findings()[-1]) == ("commit", [shas[3]])
