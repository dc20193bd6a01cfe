"""Nightly sweeps on a clock of the test's own. Each has a service of its own, as a new process would."""

import io
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from compilewatch_common.explanations import Explanation
from compilewatch_common.jobs import Progress
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.overlays import unpack
from compilewatch_common.settings import ChannelSettings, load_settings
from compilewatch_common.tasks import Explain, Explained
from compilewatch_server.alerts import sender
from compilewatch_server.app import loop, sweeping
from compilewatch_server.app.service import Service
from compilewatch_server.operations.backups import restore_backup, write_backup
from compilewatch_server.work import turns
from compilewatch_server.work.background import Errand
from tests.support.factories import CODE, FINDINGS
from tests.support.wheels import stand_in

SECONDS = 1000
"""What each sweep has for its work."""
FOR_EVER = 10**6


class Nights:
    """The worker runs one task at a time. The bug `bug` fails wherever `torch/state.py` holds an F."""

    def __init__(self, settings, folder, repository, clock, monkeypatch):
        self.costs = {}
        """Seconds by bug, by `explain BUG` or by `install VERSION`. Anything else takes none."""
        self.has_only_backups = False
        """If set, each sweep starts in an empty folder, from a backup."""
        self.begun = []
        """The version and name of all that the last sweep began. With a commit, the version is `commit`."""
        self.channel = ChannelSettings(name="nightly", index=str(folder / "wheels"), backfill=1)
        self.service = Service(settings.model_copy(update={"jobs": 1}))
        self.service.settings.bisection.clone = repository.folder
        self._folder, self._repository, self._clock = folder, repository, clock
        self._builds, self._spent, self._time_up = {}, 0, threading.Event()
        self._night = datetime.now(UTC)
        monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=lambda: self._spent))
        monkeypatch.setattr(loop, "_PLAN_SECONDS", 0.05)
        wait = Errand.wait

        def wait_until_told(errand, _):
            while not wait(errand, time.monotonic() + 0.01):
                if self._time_up.is_set():
                    return False
            return True

        monkeypatch.setattr(Errand, "wait", wait_until_told)

    def write(self, *bugs):
        for name in bugs:
            (self.service.settings.own_catalog / f"{name}.py").write_text(CODE)

    def publish(self, letters="P"):
        """Make a commit for each letter and then a nightly. Return its version and the commits."""
        changes = ({"torch/state.py": each, "torch/n.py": str(n)} for n, each in enumerate(letters))
        shas = [self._repository.commit("A change", each) for each in changes]
        day = f"{datetime.now(UTC).year + 1}{(datetime(2000, 1, 1) + timedelta(len(self._builds))):%m%d}"
        version = f"2.14.0.dev{day}"
        self._builds[version] = self._repository.nightly(day)
        self._repository.save()
        stand_in(self._folder / "wheels", version=version)
        return version, shas

    def sweep(self, channel=None, device=None):
        """Sweep and send alerts, a day after the last time."""
        self._night += timedelta(days=1)
        self._clock.move_to(self._night)
        self._move_house()
        self.begun, self._spent = [], 0
        self._time_up.clear()
        with loop.local_loop(self.service, self._run, [channel or self.channel], device=device) as planning:
            swept = sweeping.sweep(self.service, planning, device, time.monotonic() + SECONDS)
        self.service.stop()
        for thread in (each for each in threading.enumerate() if each.name == "sweep"):
            thread.join()
        sender.drain(self.service.database, self.service.settings, self.service.stopping)
        return swept

    def rows(self, query):
        with self.service.database.read() as session:
            return [tuple(row) for row in session.execute(query)]

    def _move_house(self):
        self.service.close()
        if self.has_only_backups and self.service.database.is_sqlite:
            backup, data = io.BytesIO(), self._folder / f"{self._night:%j}"
            write_backup(self.service.settings, backup)
            backup.seek(0)
            restore_backup(load_settings(data=data), backup, "the backup", replace=False)
            self.service.settings.data = data
        self.service = Service(self.service.settings)

    def _run(self, job, reporter):
        version, overlay = job.target.build.version, job.target.overlay
        reporter.progress(Progress("preparing", "Installing"))
        self._spend(self.costs.get(f"install {version}", 0))
        if self._time_up.is_set():
            return
        reporter.progress(Progress("running", "Running"))
        files = self._repository.commits[self._builds[version]].files | (
            unpack(overlay.files) if overlay else {}
        )
        environment = Environment(commit=self._builds[version], compiler="g++ 12")
        for task in job.tasks:
            name = f"explain {task.bug.id}" if isinstance(task, Explain) else task.bug.id
            self.begun.append(("commit" if overlay else version, name))
            self._spend(self.costs.get(name, 0))
            letter = files["torch/state.py"].decode() if task.bug.id.startswith("bug") else "P"
            if self._time_up.is_set():
                # A worker reports something of the kind once its processes have been killed.
                reporter.result(task, Outcome(verdict="fail", kind="crash", signature="SIGKILL"))
            elif isinstance(task, Explain):
                reporter.result(task, Explained(explanation=Explanation(verdict="fail", reason="it fails")))
            else:
                reporter.result(task, Outcome(**FINDINGS[letter], fresh=task.fresh, environment=environment))

    def _spend(self, seconds):
        fits = self._spent + seconds <= SECONDS
        self._clock.shift(min(seconds, SECONDS - self._spent))
        self._spent = min(self._spent + seconds, SECONDS)
        if not fits:
            self._time_up.set()
            self.service.stopping.wait()
