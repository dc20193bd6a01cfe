"""Ninety days of nightlies through the real poller, planner, bisection and alerts, on a fake clock.

Only the runs and the receivers' answers are stand-ins. Each seed plants the same mishaps, edits and changes,
on other days.
"""

import json
import platform
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from sqlalchemy import select

from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.settings.tables import AlertSettings
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.alerts import digests, quiet
from compilewatch_server.alerts.sender import Sender
from compilewatch_server.alerts.transports.base import DeliveryError
from compilewatch_server.app.service import Service
from compilewatch_server.bisection import cases, upstream
from compilewatch_server.catalog import sync
from compilewatch_server.db.models import BisectionRow, BugRow, ChangeRow, NeedRow, QueueRow, StandingRow, now
from compilewatch_server.db.models.alerts import DeliveryRow, NoticeRow, SubscriberRow, SubscriptionRow
from compilewatch_server.results import derived_rows
from compilewatch_server.store import problems, run_cache
from compilewatch_server.work import retries, runs
from compilewatch_server.work.polling import Poller
from tests.support.factories import CODE, FINDINGS, OTHER, write_bug
from tests.support.github import FakeGitHub
from tests.support.loops import one_machine, reply_at_once
from tests.support.repository import Repository

DAYS, START, DAYS_LISTED = 90, datetime(2026, 1, 1, tzinfo=UTC), 20
NEED_REDUCTIONS = ["passes0", "passes1", "passes2", "fails"]
BUGS = [
    *NEED_REDUCTIONS,
    "fixed",
    "regressed",
    "patched",
    "upgraded",
    "once",
    "hidden",
    "unseen",
    "alarm",
    "vision",
    "edited",
    "fallback",
    "brief",
]
RECEIVERS = ("changes", "unreliable", "away", "quiet")
EDITED_ON = DAYS - 3


TYPES = {"FP": "fixed", "FE": "fixed", "EP": "fixed", "PF": "regressed"}


class Story:
    """What happens on which day, and so what each bug does on each nightly."""

    def __init__(self, seed):
        chance = random.Random(seed)
        events = "missing late foreign broken blind dim once patch upgrade outage".split()
        chance.shuffle(events)
        self.day = day = {name: 6 + 8 * number + chance.randrange(3) for number, name in enumerate(events)}
        self.missing = {day["missing"], day["missing"] + 1}
        self.without_package = chance.randrange(2, 6)
        self.failing = {
            "fails": range(DAYS),
            "fixed": range(day["missing"]),
            "regressed": range(day["late"], day["outage"]) or range(day["outage"], day["late"]),
            "patched": range(day["patch"]),
            "upgraded": range(day["upgrade"] + 1, DAYS),
            "once": [day["once"]],
            "hidden": range(day["blind"]),
            "vision": range(day["foreign"], DAYS),
            "edited": range(EDITED_ON),
            "fallback": range(day["patch"] + 4),
            "brief": [day["foreign"] + 3, day["foreign"] + 4],
        }
        self.falling_back = range(day["patch"] + 4, day["patch"] + 5)
        # Scripts are edited between the listing of a day's nightly and its run, or just after that.
        self.edits = {(EDITED_ON, "listed"): "edited", (day["patch"], "run"): "patched", (3, "run"): "fails"}
        self.away, self.chance = range(day["foreign"] + 3, day["foreign"] + 9), chance

    def answers(self, receiver, day):
        """Whether a receiver takes a message."""
        if receiver == "unreliable":
            return day >= DAYS or self.chance.random() < 0.5
        return receiver != "away" or day not in self.away or day >= EDITED_ON

    def letter(self, bug, day, is_upgraded):
        if day == self.day["dim"] or (bug == "fallback" and day in self.falling_back):
            return "E"
        if day == self.day["broken"] and bug in NEED_REDUCTIONS:
            return "O"
        if bug in ("unseen", "alarm"):
            return "F" if is_upgraded == (bug == "unseen") else "P"
        return "F" if day in self.failing.get(bug, ()) else "P"

    def changes(self):
        """Every planted change, as bug, type and the first day that could show it."""
        seen = [d for d in range(DAYS) if d not in {*self.missing, self.day["blind"], self.day["dim"]}]
        for bug in sorted(set(BUGS) - {"unseen", "alarm"}):
            for before, after in pairwise(seen):
                old, new = (self.letter(bug, day, False) for day in (before, after))
                if old != new:
                    yield bug, TYPES.get(old + new, "changed"), version(after)


def version(day):
    return f"2.14.0.dev{START + timedelta(days=day):%Y%m%d}"


class World:
    """PyTorch's index and repository, GitHub, one worker, and the server that watches them."""

    def __init__(self, service, story, folder, repository, github):
        self.service, self.story, self.repository, self.github = service, story, repository, github
        self.channel = ChannelSettings(name="nightly", index=str(folder), backfill=3)
        self.folder, self.commits, self.jobs = folder, {}, Counter()
        self.today, self.harness_version = 0, HARNESS_VERSION
        self.received = {name: [] for name in RECEIVERS}
        self.loop = one_machine(service, self.run_job, [self.channel])

    def wheel(self, day, machine=None):
        return self.folder / f"torch-{version(day)}+cpu-cp311-cp311-linux_{machine or platform.machine()}.whl"

    def publish(self, day):
        self.repository.commit(f"Work of day {day}", {"torch/day.py": str(day)})
        self.commits[version(day)] = self.repository.nightly(version(day)[-8:])
        self.wheel(day).touch()

    def upgrade(self, monkeypatch):
        self.harness_version += 1
        for module in (cases, derived_rows, retries, runs, run_cache, sync):
            monkeypatch.setattr(module, "HARNESS_VERSION", self.harness_version)
        self.service.database.engine.dispose()
        self.service = Service(self.service.settings)
        self.loop = one_machine(self.service, self.run_job, [self.channel])

    def outcome(self, task, day):
        special, is_young = self.story.day, now() < START + timedelta(days=day, hours=12)
        if not self.wheel(day).exists():
            return Outcome(verdict="infra", reason="the index answered 403")
        if day == special["blind"]:
            return Outcome(verdict="infra", trouble="blind", reason="a wrong sample passed")
        if task.bug.id == "vision" and day == self.story.without_package and is_young:
            return Outcome(verdict="infra", trouble="package", reason="torchvision is not there yet")
        compiler = f"g++ (Debian 12.2.0-{14 + (self.today >= special['patch'])}) 12.2.0"
        return Outcome(
            **FINDINGS[self.story.letter(task.bug.id, day, self.harness_version > HARNESS_VERSION)],
            fresh=task.fresh,
            build_error=OTHER if day == special["broken"] else None,
            environment=Environment(compiler=compiler, commit=self.commits[version(day)]),
        )

    def run_job(self, job, _):
        day = next(day for day in range(DAYS) if version(day) == job.target.build.version)
        self.jobs[self.today] += 1
        assert self.jobs[self.today] < 300, (
            f"the same work is planned without end: {job.target.build.version}"
        )
        reply_at_once(self.service, job.tasks, [self.outcome(task, day) for task in job.tasks])

    def work(self, clock, hour):
        """Polls, works through the quick retries, and delivers the alerts that are due."""
        service = self.service
        clock.move_to(START + timedelta(days=self.today, hours=hour))
        Poller(service.database, service.settings, service.wake, False).poll(self.channel)
        self.edit("listed")
        while (due := min(self.loop.work().retries, default=None)) and due - now() < timedelta(minutes=1):
            clock.move_to(due + timedelta(seconds=1))
        self.edit("run")
        self.deliver()

    def edit(self, moment):
        if bug := self.story.edits.pop((self.today, moment), None):
            write_bug(self.service, bug, f"{CODE}# {bug}\n# A remark.\n")

    def deliver(self):
        database, settings = self.service.database, self.service.settings
        sender = Sender(database, settings, self.service.stopping)
        quiet.watch(database, settings.site)
        while digests.gather(database, settings) | bool(claims := sender.claim()):
            for claim in claims:
                receiver = RECEIVERS[claim.subscriber - 1]
                if is_taken := self.story.answers(receiver, self.today):
                    self.received[receiver].append(json.loads(claim.message.body)["data"])
                sender.record(claim, None if is_taken else DeliveryError("it answered 503"))

    def live(self, clock, monkeypatch):
        special = self.story.day
        for today in range(DAYS + 2):
            self.today = today
            clock.move_to(START + timedelta(days=today))
            self.wheel(today - DAYS_LISTED).unlink(missing_ok=True)
            if today == special["once"] + 1:
                self.wheel(today - 1).unlink()
            if today == DAYS:  # While it is listed, the blind build inside a fix is rightly tried every day.
                self.wheel(special["blind"]).unlink(missing_ok=True)
            if today == special["upgrade"]:
                self.upgrade(monkeypatch)
            is_out = today - special["outage"] in (0, 1) or today == special["broken"]
            self.github.remaining["core"] = 0 if is_out else 60
            self.github.reset = int(now().timestamp()) + 10 * 3600
            if today == special["foreign"]:
                self.wheel(today, "mips64").touch()
                self.work(clock, hour=6)
            if today < DAYS and today not in self.story.missing:
                self.publish(today)
            if today == special["late"]:
                self.wheel(today).unlink()
            self.work(clock, hour=8)
            if today == special["late"] + 1:
                self.wheel(today - 1).touch()  # After the next day's, which has been run by now.
                self.work(clock, hour=9)
            if today == 0:
                self.subscribe()

    def subscribe(self):
        with self.service.database.write() as session:
            for name in RECEIVERS:
                topic = "quiet" if name == "quiet" else "changes"
                subscriber = SubscriberRow(transport="webhook", target=f"https://{name}.invalid")
                session.add(SubscriptionRow(subscriber=subscriber, topic=topic, types=[], state="active"))


@pytest.mark.database("sqlite")
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.scenario) for n in range(1, 6))])
def test_every_planted_change_is_told_once_nothing_else_is_and_nothing_stays_stuck(
    service, seed, tmp_path, time_machine, monkeypatch
):
    time_machine.move_to(START - timedelta(days=1), tick=True)
    monkeypatch.setattr(upstream, "_PAUSE_SECONDS", 0)
    for bug in BUGS:
        write_bug(service, bug, f"{CODE}# {bug}\n")
    (tmp_path / "index").mkdir()
    service.settings.alerts = AlertSettings(retry_delays=[3600] * 3)  # A day has only one turn to retry in.
    story = Story(seed)
    with Repository(tmp_path / "pytorch.git") as repository, FakeGitHub() as github:
        github.repository = repository
        service.settings.github = service.settings.github.model_copy(update={"api_url": github.url})
        world = World(service, story, tmp_path / "index", repository, github)
        world.live(time_machine, monkeypatch)

    with world.service.database.read() as session:
        check_told(story, world.received["changes"])
        for receiver in RECEIVERS[:3]:
            check_last_words(story, world.received[receiver])
        blind = sorted(version(story.day[name]) for name in ("blind", "dim"))
        assert [data["blind_build"] for data in world.received["quiet"]] == blind
        assert {*session.scalars(select(DeliveryRow.state))} == {"delivered", "failed"}
        check_stored(story, session)
        assert 403 in {request.status for request in github.requests}
    world.service.database.engine.dispose()


def check_told(story, messages):
    first, latest = Counter(), {}
    for message in messages:
        for change in message["changes"]:
            assert change["state"] == "final"
            if change["id"] in latest:
                # A follow-up must bring news: a narrower range, or the commits that GitHub had withheld.
                assert message["follow_up"] and change != latest[change["id"]]
            else:
                first[change["bug"], change["type"]] += 1
            latest[change["id"]] = change
    planted = list(story.changes())
    assert first == Counter((bug, what) for bug, what, _ in planted)
    assert sorted((c["bug"], c["type"], c["after"]) for c in latest.values()) == sorted(planted)
    [broken] = [message for message in messages if message["build_error"]]
    assert (broken["build"], broken["build_error"]) == (version(story.day["broken"]), OTHER)
    assert [cause["bugs"] for cause in broken["shared_causes"]] == [sorted(NEED_REDUCTIONS)]


def check_last_words(story, messages):
    """Nothing is heard of a bug after its later news, and the last word on each is its last change."""
    heard = defaultdict(list)
    for change in (each for message in messages for each in message["changes"] if each["type"] != "changed"):
        heard[change["bug"]].append((change["after"], change["type"], change["fallback"]))
    for words in heard.values():
        assert [what for _, what, _ in words] == [what for _, what, _ in sorted(words)]
    last = {bug: (what, False) for bug, what, _ in story.changes() if what != "changed"}
    assert {bug: words[-1][1:] for bug, words in heard.items()} == last


def check_stored(story, session):
    changes = select(ChangeRow.bug_id, ChangeRow.type, ChangeRow.after, ChangeRow.state)
    stored = session.execute(changes.join(BugRow).where(BugRow.revision == ChangeRow.revision))
    assert sorted(map(tuple, stored)) == sorted((*change, "final") for change in story.changes())
    for row in session.scalars(select(BisectionRow)):
        assert (row.stage, row.retry_at, bool(row.finding["commits"])) == ("done", None, True)
    expected = dict.fromkeys(BUGS, "never_reproduced")
    expected |= dict.fromkeys(
        ("fixed", "regressed", "patched", "once", "hidden", "edited", "fallback", "brief"), "fixed"
    )
    expected |= dict.fromkeys(("fails", "upgraded", "unseen", "vision"), "failing")
    standings = session.scalars(select(StandingRow)).all()
    assert {row.bug_id: row.status for row in standings} == expected
    assert {row.as_of for row in standings} == {version(DAYS - 1)}
    assert problems.standing(session) == []
    waiting = [
        select(QueueRow.version),
        select(NeedRow.bug_id),
        select(NoticeRow.change_id).where(NoticeRow.waiting_since.is_not(None)),
        select(BugRow.id).where(BugRow.input_version != BugRow.assessed_version),
    ]
    assert [session.scalars(query).all() for query in waiting] == [[]] * 4
