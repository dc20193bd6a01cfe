"""Writes this folder's files. It runs on the release's code, not today's: see ../README.md."""

# ruff: noqa: I001 (these are the release's modules, which the sorter cannot find in today's tree)

import gzip
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fastapi.testclient import TestClient
from sqlalchemy import select, update
from surfaces import describe_commands
from tests.commits.conftest import World

from compilewatch_common import jobs
from compilewatch_common.bugs import Metadata, load_bug, parse_bug, render_bug
from compilewatch_common.resources import BUNDLED_CATALOG, MIGRATIONS
from compilewatch_common.settings import Settings, load_settings
from compilewatch_server import tokens
from compilewatch_server.alerts import delivery, digests
from compilewatch_server.dispatch import Dispatcher
from compilewatch_server.models import RunRow, alerts, base, now, upstream
from compilewatch_server.models import fleet as fleet_rows
from compilewatch_server.service import Service
from compilewatch_server.web.app import create_app
from tests.support.factories import BUG, CODE, FINDINGS, list_builds, write_bug
from tests.support.receivers import WebhookReceiver
from tests.support.repository import Repository

HERE = Path(__file__).parent
BUGS = ["failing", "fixed", "flaky", "regressed"]
RELEASES = ["2.5.0", "2.6.0", "2.7.0"]
BUNDLED = ["pt90507", "pt114344", "pt143779", "pt183370", "pt198280"]
ENVIRONMENT = {"compiler": "g++ 12", "python": "3.11.9", "cpu": "A CPU", "packages": {"numpy": "2.1.0"}}


class Clock(datetime):
    """Starts in the past, and moves a millisecond each time it is read."""

    moment = datetime(2026, 1, 10, tzinfo=UTC)

    @classmethod
    def now(cls, tz=None):
        cls.moment += timedelta(milliseconds=1)
        return cls.moment


class Installation(World):
    """Runs four bugs through the real planner, with a worker that only pretends to run torch."""

    def __init__(self, service, repository):
        self.service, self.repository = service, repository
        self.builds, self.facts, self.tosses = {}, {}, 0
        service.settings.bisection.clone = repository.folder

    def run_job(self, job, reporter):
        version = job.build.version
        for task in job.tasks:
            found = FINDINGS[self.letter(task.bug.id, job)]
            outcome = jobs.Outcome(
                **found,
                fresh=task.fresh,
                layer="inductor" if found["verdict"] == "fail" else None,
                reason=found.get("signature", "1 graph matched eager"),
                log=f"{task.bug.id} on {version}: naïve ✓\n",
                timings=jobs.Timings(compile=1.5, peak_memory=300_000_000),
                environment=jobs.Environment(**ENVIRONMENT, torch=version, commit=self.builds.get(version)),
            )
            reporter.result(job.result(task, outcome))

    def letter(self, bug, job):
        if bug == "flaky":
            self.tosses += 1
            return "FP"[self.tosses % 2]
        if bug == "regressed" and job.build.channel == "nightly":
            files = self.repository.commits[
                job.overlay.commit if job.overlay else self.builds[job.build.version]
            ].files
            return files["torch/state.py"].decode()
        return "F" if bug == "failing" or (bug == "fixed" and job.build.version == RELEASES[0]) else "P"


def tell_story(service, repository, hook):
    """Fill the database, and return the token. One alert is delivered and one is left pending."""
    client, world = TestClient(create_app(service)), Installation(service, repository)
    write_bug(service, "fixed", "import torch\n")
    for number, bug in enumerate(BUGS, 1):
        meta = {"title": f"A {bug} bug, naïve ✓", "upstream": f"example/project#{number}", "labels": [bug]}
        write_bug(service, bug, f"{CODE}# {bug}\n", **meta)
    with service.database.write() as session:
        token = tokens.create(session, "old bot")
    bearer = {"Authorization": f"Bearer {token}"}
    list_builds(service, RELEASES[:1])
    hook.subscribe(client, bearer)
    Dispatcher(service, world.run_job, [list_builds(service, RELEASES)]).work()
    delivery.drain(service)
    world.two_nightlies("PPPFF")
    world.work()
    digests.gather(service.database, service.settings)
    list_builds(service, [*RELEASES, "2.8.0"])
    for bug, good, bad in (("fixed", "2.7", "2.5"), ("failing", "2.5", "2.8")):
        wanted = {"bug": bug, "good": good, "bad": bad}
        client.post("/api/v1/bisections", json=wanted, headers=bearer).raise_for_status()
        service.assess()
    with service.database.write() as session:
        session.execute(update(alerts.SubscriberRow).values(target="https://receiver.invalid/hook"))
        add_remaining_rows(session)
    return token


def add_remaining_rows(session):
    """Add a row to each table that only GitHub, a fleet or a stranger would fill."""
    run, moment, job = session.scalars(select(RunRow)).first(), now(), "a" * 32
    issued = {"build_id": run.build_id, "issued_at": moment}
    task = {"bug_id": run.bug_id, "revision": run.revision, "commit": "", "fresh": False, "probe": False}
    for row in (
        upstream.UpstreamRow(reference="example/project#2", state="closed", etag="1", checked_at=moment),
        upstream.CandidateRow(
            upstream="example/project#9", title="A report", state="pending", script=CODE, notes=["A note"]
        ),
        alerts.CommentRow(issue="example/project#2", comment_id="7"),
        alerts.SilenceRow(subscriber_id=1, channel="release", mark="no_build 3"),
        alerts.AllowanceRow(bucket="a bucket", expires_at=moment),
        fleet_rows.MemberRow(name="one", device="cpu", slots=2, is_fit=True, seen_at=moment),
        fleet_rows.JobRow(id=job, device="cpu", worker="one", is_running=True, renewed_at=moment, **issued),
        fleet_rows.TicketRow(id="b" * 32, job_id=job, position=0, losses=0, **task, **issued),
        fleet_rows.StrikeRow(build_id=run.build_id, losses=1, lost_at=moment),
    ):
        session.add(row)
        session.flush()


def ask(service, token):
    """Return the API's answers, by path."""
    client = TestClient(create_app(service), headers={"Authorization": f"Bearer {token}"})

    def get(path):
        return client.get(f"/api/v1/{path}").raise_for_status().json()

    paths = "bugs changes events bisections builds overview candidates front grid triage operations".split()
    paths += ["subscriptions", "subscriptions/1", "subscriptions/1/deliveries", "builds/release/2.6.0"]
    paths += ["compare?base=2.5.0&head=2.7.0", f"known?text={BUG}", "bugs?status=fixed"]
    views = ["", "/history", "/overview", "/answer?torch=2.6", "/status?torch=2.5", "/status?torch=2.7"]
    paths += [f"bugs/{bug}{view}" for bug in BUGS for view in views]
    for change in get("changes")["items"]:
        paths += [f"changes/{change['id']}", f"runs/{change['run']}"]
    for bisection in get("bisections")["items"]:
        paths += [f"bisections/{bisection['id']}", f"bisections/{bisection['id']}/builds"]
    return {path: get(path) for path in paths}


def timeless(early, late):
    """Return an answer with "<varies>" in place of whatever the clock changed."""
    if isinstance(early, dict) and isinstance(late, dict) and early.keys() == late.keys():
        return {key: timeless(early[key], late[key]) for key in early}
    if isinstance(early, list) and isinstance(late, list) and len(early) == len(late):
        return [timeless(*pair) for pair in zip(early, late, strict=True)]
    return early if early == late else "<varies>"


def bug_files():
    """Return some bug files, with every key of the metadata between them."""
    bundled = {path.stem: load_bug(path) for path in BUNDLED_CATALOG.glob("*.py")}
    bugs = [bundled[name] for name in BUNDLED]
    for key in ("timeout", "compare_strides", "workaround", "unverified"):
        bugs.append(next(bug for _, bug in sorted(bundled.items()) if getattr(bug.meta, key)))
    made = {
        "tolerant": {"rtol": 0.01, "atol": 0, "dependencies": ["numpy<2"], "env": {"A": "1"}},
        "either_device": {"devices": ["cpu", "cuda"], "reported_version": "2.5.1"},
        "missing_error": {"reported_kind": "missing_error", "reported_error": "IndexError: out of range"},
    }
    scripts = {name: render_bug(Metadata(**meta), CODE) for name, meta in made.items()}
    scripts["bare"] = f"\n{CODE}# naïve ✓  \n\n"
    bugs += [parse_bug(name, script, name) for name, script in scripts.items()]
    return {bug.id: bug.model_dump(mode="json") | {"revision": bug.revision} for bug in bugs}


def save(name, value):
    text = json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n"
    (HERE / name).write_bytes(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)


def main(folder):
    base.datetime = jobs.datetime = Clock
    (folder / "bugs").mkdir()
    config = folder / "config.toml"
    config.write_text('data = "data"\ncatalog = ["bugs"]\nchannel = []\n' + WebhookReceiver.config)
    service = Service(load_settings(config))
    with Repository(folder / "pytorch.git") as repository, WebhookReceiver() as hook:
        token = tell_story(service, repository, hook)
    with service.database.write() as session:
        worker_token = tokens.create(session, "old worker", ["worker"])
    service.database.engine.dispose()
    command = [sys.executable, "-m", "compilewatch"]
    for arguments in (
        ["backup", "--replace", folder / "backup.tar.gz"],
        ["export", folder / "export.jsonl.gz"],
    ):
        subprocess.run([*command, *arguments, "--config", config], check=True, cwd=folder)
        shutil.copyfile(arguments[-1], HERE / arguments[-1].name)
    database = (folder / "data/compilewatch.db").read_bytes()
    (HERE / "compilewatch.db.gz").write_bytes(gzip.compress(database, mtime=0))

    early = ask(Service(load_settings(config)), token)
    Clock.moment += timedelta(days=3650)
    save("answers.json.gz", timeless(early, ask(Service(load_settings(config)), token)))
    save("access.json", {"token": token, "worker_token": worker_token, "webhook_secret": hook.secret})
    save("openapi.json.gz", create_app(service).openapi())
    save("commands.json.gz", describe_commands())
    save("settings.json.gz", Settings.model_json_schema())
    save("bugs.json.gz", bug_files())
    migrations = sorted(MIGRATIONS.glob("versions/*.py"))
    save("migrations.json", {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in migrations})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
