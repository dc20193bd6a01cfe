"""A rise in compile work, from the nightly that brings it to the alert that names its commit."""

import pytest
from sqlalchemy import select

from compilewatch_common.outcomes import Environment, Outcome, Timings
from compilewatch_common.overlays import unpack
from compilewatch_server.db.models import ChangeRow, NeedRow
from compilewatch_server.results import requested
from tests.server.alerts.story import deliver, feed
from tests.support.factories import FINDINGS, counted, list_builds, write_bug

pytestmark = pytest.mark.database("sqlite")


class Nights:
    """`torch/level.py` holds the factor on Inductor's work, which is a share of each bug's own."""

    def __init__(self, world):
        self.world, self.tasks, self.shares, self.look = world, [], {"bug": 0.6}, lambda: None
        self.count = lambda version, files: float(files["torch/level.py"])

    def add_bugs(self, **shares):
        self.shares |= shares
        for bug in shares:
            write_bug(self.world.service, bug)

    def publish(self, *levels):
        """Make a commit for each level, and then a nightly."""
        repository = self.world.repository
        shas = [
            repository.commit(
                f"Set {n}", {"torch/level.py": str(n), "torch/n.py": str(len(repository.commits))}
            )
            for n in levels
        ]
        self.world.nightly(python="3.11.9")
        return shas

    def night(self, *levels):
        shas = self.publish(*levels)
        self.work()
        return shas

    def work(self):
        self.world.work(self.run_job)
        deliver(self.world.service)
        assert self.rows(NeedRow) == []

    def run_job(self, job, reporter):
        version, overlay = job.target.build.version, job.target.overlay
        files = self.world.repository.commits[self.world.builds[version]].files
        files = files | (unpack(overlay.files) if overlay else {})
        for task in job.tasks:
            self.tasks.append((list(self.world.builds).index(version), overlay, task))
            share = 1000 * self.shares[task.bug.id]
            timings = counted(share * self.count(version, files), 1000 - share) if task.timed else {}
            facts = {"environment": Environment(**self.world.facts[version]), "timings": Timings(**timings)}
            reporter.result(task, Outcome(**FINDINGS["P"], **facts, fresh=task.fresh))
            self.look()

    def rows(self, table):
        with self.world.service.database.read() as session:
            return session.scalars(select(table)).all()


@pytest.fixture
def nights(world, client, bearer, hook):
    nights = Nights(world)
    nights.night(1)
    hook.subscribe(client, bearer)
    return nights


def only_change(client):
    [change] = client.get("/api/v1/changes", params={"include_withdrawn": True}).json()["items"]
    return change


@pytest.mark.database("sqlite", "postgresql")
def test_a_rise_is_told_once_with_its_size_and_its_commit(nights, client, hook):
    shas = nights.night(1, 1.001, 1.002, 1.052, 1.05, 1.05)
    nights.night(1.05)
    [digest] = hook.digests
    [told] = digest["changes"]
    assert digest["summary"] == (
        "bug compiles slower in 2.14.0.dev20260102, with 3% more compile work, in Inductor (nightly)"
    )
    assert told["summary"] == f"Compile work rose. The cause is commit {shas[3][:12]}: Set 1.052"
    change = only_change(client)
    facts = [change[name] for name in ("type", "metric", "ratio", "layer", "state")]
    assert facts == ["slower", "compile_work", 1.03, "inductor", "final"]
    assert "compile work, most of all in inductor" in client.get(f"/bisections/{change['bisection']}").text

    assert all(task.timed and not task.fresh for *_, task in nights.tasks)
    on_builds = [(day, task.reuses_kernels) for day, overlay, task in nights.tasks if not overlay]
    assert sorted(on_builds) == [(0, False), (0, True), (1, False), (1, True), (2, True)]
    assert not any(task.reuses_kernels for _, overlay, task in nights.tasks if overlay)
    laid = [overlay.sha for _, overlay, _ in nights.tasks if overlay]
    assert [laid.count(sha) for sha in shas[2:4]] == [2, 2]


def test_a_fall_is_faster(nights, hook):
    shas = nights.night(1, 0.8, 0.8)
    [digest] = hook.digests
    assert "bug compiles faster in 2.14.0.dev20260102, with 12% less compile work" in digest["summary"]
    assert digest["changes"][0]["finding"]["commits"][0]["sha"] == shas[1]


def test_a_rise_that_many_bugs_share_is_one_story_after_every_result(world, nights, client, hook):
    nights.add_bugs(a=0.8, b=0.4, c=0.21, too_little=0.19, none=0)
    nights.work()
    for level in (1, 1, 1):
        nights.publish(level)
    shas = nights.publish(1, 1.05, 1.05)
    for level in (1.05, 1.05, 1.05):
        nights.publish(level)
    world.channel = list_builds(world.service, list(world.builds), "nightly", backfill=1)
    nights.look = lambda: deliver(world.service)
    nights.work()

    [digest] = hook.digests
    assert digest["summary"] == (
        "4 bugs compile slower in 2.14.0.dev20260105, with 3% more compile work, in Inductor (nightly)"
    )
    [cause] = digest["shared_causes"]
    assert (cause["bugs"], cause["layer"]) == (["a", "b", "bug", "c"], "inductor")
    assert cause["ratio"] == pytest.approx(1.025, abs=0.001)
    assert {change["finding"]["commits"][0]["sha"] for change in digest["changes"]} == {shas[1]}
    [entry] = feed(client)
    assert shas[1][:12] in entry["content"]
    assert "a (+4.0%)" in entry["content"]
    assert len(client.get("/api/v1/bisections").json()["items"]) == 1
    assert len({task.bug.id for _, overlay, task in nights.tasks if overlay}) == 1
    assert len({day for day, *_ in nights.tasks}) <= 5


def test_small_rises_over_builds_that_were_not_run_are_no_change(world, nights, hook):
    for level in (1.02, 1.04, 1.06, 1.08):
        nights.publish(level)
    world.channel = list_builds(world.service, list(world.builds), "nightly", backfill=1)
    nights.work()
    assert (nights.rows(ChangeRow), hook.digests) == ([], [])
    assert sorted(day for day, *_ in nights.tasks) == [0, 1, 2, 3, 4]


def test_two_commits_that_share_a_rise_are_both_listed(nights, client):
    shas = nights.night(1, 1.03, 1.03, 1.06, 1.06)
    finding = client.get("/api/v1/bisections").json()["items"][0]["finding"]
    assert finding["conclusion"] == "commit_range"
    assert {commit["sha"] for commit in finding["commits"]} == set(shas[1:4])


def test_a_rise_that_no_python_file_brings_is_native(nights, client):
    nights.count = lambda version, files: 1.1 if version.endswith("02") else 1
    nights.night(1, 1)
    assert only_change(client)["conclusion"] == "native"


def test_counts_that_moved_on_the_older_build_too_are_no_change(nights):
    nights.count = lambda version, files: 1.1
    nights.night(1)
    nights.night(1)
    assert nights.rows(ChangeRow) == []


def test_a_requested_bisection_finds_the_commit_once_no_verdict_differs(world, nights, client):
    world.service.settings.bisection.automatic = False
    shas = nights.night(1, 1.1, 1.1)
    assert only_change(client)["commit"] is None
    with world.service.database.write() as session:
        asked = requested.request(session, "bug", *world.builds).id
    nights.work()
    assert only_change(client)["commit"]["sha"] == shas[1]
    assert client.get(f"/api/v1/bisections/{asked}").json()["finding"]["conclusion"] == "commit"
    assert sum(day == 0 and not overlay for day, overlay, _ in nights.tasks) == 10


def test_another_python_is_no_change(world, nights):
    nights.publish(1.1)
    world.facts[list(world.builds)[-1]]["python"] = "3.12.3"
    nights.work()
    assert (nights.rows(ChangeRow), len(nights.tasks)) == ([], 2)
