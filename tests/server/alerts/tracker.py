"""A nightly job with no server: the real commands, poller and planner, with stand-in runs and clock."""

import platform
from datetime import UTC, datetime, timedelta

from fastapi.testclient import TestClient
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch_common.bugs import Metadata, render_bug
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.settings import load_settings
from compilewatch_server.alerts import sender
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from tests.support.factories import BUG, CODE, FINDINGS
from tests.support.loops import one_machine, reply_at_once

SITE = "https://user.example/repo"
SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
START = datetime(2026, 3, 1, 15, tzinfo=UTC)
WEBHOOK = '[[subscription]]\ntransport = "webhook"\ntarget_env = "HOOK_URL"\nsecret_env = "HOOK_SECRET"\n'


def version(day):
    return f"2.14.0.dev{START + timedelta(days=day):%Y%m%d}"


def news(hook):
    """Each change that the receiver was told of, as its bug, type, build and state."""
    return [(c["bug"], c["type"], c["after"], c["state"]) for each in hook.digests for c in each["changes"]]


class Tracker:
    """`histories` gives each bug a letter of `FINDINGS` for each day. Its last letter holds from then on."""

    def __init__(self, folder, clock, hook, new_database=lambda: None):
        self.folder, self.clock, self.hook, self.new_database = folder, clock, hook, new_database
        self.histories, self.broken, self.day, self.losses = {}, set(), -1, 0
        self.database = new_database()
        self.config = folder / "tracker.toml"
        self.secrets = {"HOOK_URL": hook.url, "HOOK_SECRET": SECRET}
        hook.secret = SECRET
        clock.move_to(START - timedelta(minutes=1), tick=True)
        for name in ("bugs", "wheels"):
            (folder / name).mkdir(parents=True)
        self.configure(WEBHOOK)

    def configure(self, entries, alerts=""):
        self.config.write_text(
            f'public_url = "{SITE}"\ncatalog = ["bugs"]\n{entries}\n'
            '[[channel]]\nname = "nightly"\nindex = "wheels"\nbackfill = 3\n'
            f"{self.hook.config}retry_delays = [0, 0, 3600, 86400]\n{alerts}"
        )

    def add(self, name, history, **meta):
        self.histories[name] = history
        (self.folder / "bugs" / f"{name}.py").write_text(
            render_bug(Metadata(reported_error=BUG, **meta), CODE)
        )

    @property
    def data(self):
        return self.folder / f"data{self.losses}"

    def open(self):
        return Service(load_settings(self.config, self.data, database=self.database))

    def command(self, *arguments, **variables):
        arguments = [*map(str, arguments), "--config", str(self.config), "--data", str(self.data)]
        environment = {"COMPILEWATCH_DATABASE": self.database} | variables
        return CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)

    def pass_days(self, count=1):
        for _ in range(count):
            self.day += 1
            name = f"torch-{version(self.day)}+cpu-cp311-cp311-linux_{platform.machine()}.whl"
            (self.folder / "wheels" / name).touch()
        self.clock.move_to(START + timedelta(days=self.day), tick=True)

    def sweep(self, jobs=None, writes_alerts=True):
        """As `sweep --no-alerts`, and then the part of `publish` that writes the due alerts.

        With `jobs`, its time is up after so many.
        """
        service = self.open()

        def run(job, reporter):
            nonlocal jobs
            if jobs == 0:
                service.stop()
                return
            jobs = jobs and jobs - 1
            day = next(day for day in range(self.day + 1) if version(day) == job.target.build.version)
            reply_at_once(service, job.tasks, [self._outcome(task, day) for task in job.tasks])

        loop = one_machine(service, run, service.settings.channel)
        loop.run_once()
        loop.end()
        loop.take_stock()
        if writes_alerts:
            sender.prepare(service.database, service.settings)
        service.close()

    def _outcome(self, task, day):
        history = self.histories[task.bug.id]
        facts = FINDINGS[history[min(day, len(history) - 1)]]
        error = {"build_error": "ImportError: no lowering"} if day in self.broken else {}
        return Outcome(**facts, **error, fresh=task.fresh, environment=Environment(compiler="g++ 12"))

    def deliver(self, **variables):
        return self.command("deliver", **self.secrets | variables)

    def night(self, days=1, jobs=None):
        self.pass_days(days)
        self.sweep(jobs)
        assert self.command("export", self.folder / "history.jsonl.gz").exit_code == 0
        return self.deliver()

    def lose_state(self):
        self.losses, self.database = self.losses + 1, self.new_database()
        return self.command("import", self.folder / "history.jsonl.gz")

    def get(self, *paths):
        service = self.open()
        answers = [TestClient(create_app(service.web)).get(path) for path in paths]
        service.close()
        assert all(answer.is_success for answer in answers)
        return answers
