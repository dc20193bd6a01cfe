"""Servers and workers as real processes, and a view into their database."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
from collections import Counter
from pathlib import Path

import httpx
import psutil
import pytest
from sqlalchemy import func, select
from sqlalchemy.exc import OperationalError

from compilewatch_common.bugs import Metadata, render_bug
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, BuildRow, ChangeRow, EventRow, JobRow, RunRow, StandingRow
from compilewatch_server.store import activity
from tests.support.processes import eventually, free_port

STAND_IN = [sys.executable, "-m", "tests.server.work.stand_in"]
_ROOT = Path(__file__).parents[3]


class Rig(contextlib.ExitStack):
    """Every process gets `variables`. Only those that keep a database are told where it is."""

    def __init__(self, folder, index, broker=None, database=None, *, is_real=False, **fleet):
        super().__init__()
        self.folder, self.catalog, self.port = folder, folder / "bugs", free_port()
        self.catalog.mkdir(parents=True, exist_ok=True)
        self.journal = folder / "journal"
        self.journal.touch()
        self._allowed = 0
        self.token = secrets.token_hex(16)
        self.site = f"http://127.0.0.1:{self.port}"
        self.database = Database(folder / "data", database)
        self.callback(self.database.engine.dispose)
        self._url = database
        self._stand_in = {"STAND_IN_JOURNAL": str(self.journal), "STAND_IN_IS_REAL": "1" * is_real}
        fleet = {"broker": broker, "token": self.token, "server": self.site, "batch": 2, "lease": 8} | fleet
        self.variables = {
            "CATALOG": json.dumps([str(self.catalog)]),
            "CHANNEL": json.dumps([{"name": "nightly-cpu", "index": str(index)}]),
            "DATA": folder / "data",
            "PORT": self.port,
            "POLL_INTERVAL": 1,
            "JOBS": 1,
        } | {f"FLEET__{name.upper()}": value for name, value in fleet.items() if broker}

    def write_bug(self, name, code="import torch\n", **env):
        meta = Metadata(env={key: str(value) for key, value in env.items()})
        (self.catalog / f"{name}.py").write_text(render_bug(meta, code))

    def start(self, *arguments, **variables):
        """Its output is in `.log`, and is shown if the test fails."""
        is_remote = arguments[0] == "worker" and "FLEET__BROKER" in self.variables
        own = {"DATA": self.folder / "volume"} if is_remote else {"DATABASE": self._url}
        settings = {f"COMPILEWATCH_{k}": str(v) for k, v in (self.variables | own | variables).items() if v}
        log = self.folder / f"{len(list(self.folder.glob('*.log'))):02}-{arguments[0]}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*STAND_IN, *arguments],
                env=os.environ | settings | self._stand_in,
                cwd=_ROOT,
                stdout=output,
                stderr=output,
            )
        process.log = log
        self.callback(lambda: print(f"--- {log.name}\n{log.read_text()}"))
        self.callback(kill, process)
        return process

    def serve(self, port=None, **variables):
        process = self.start("serve", PORT=port or self.port, **variables)
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port or self.port}/healthz").is_success)
        return process

    def allow(self, everything=False):
        """Lets stand-ins finish the tasks that they have started. They wait at any after those."""
        self._allowed = 10**9 if everything else len(self.started())
        partial = self.folder / "allowed.partial"
        partial.write_text(str(self._allowed))
        partial.replace(self.folder / "allowed")

    def wait_for_a_task(self):
        """Until a live worker is in the middle of a job."""
        eventually(lambda: any(psutil.pid_exists(int(t[2])) for t in self.started()[self._allowed :]))
        eventually(lambda: self.count(JobRow, JobRow.is_running))

    def cut_short(self, sweep):
        """Has the time of a `sweep --for 1h` run out now, and returns its exit status."""
        (self.folder / "time-up").touch()
        status = sweep.wait()
        (self.folder / "time-up").unlink()
        return status

    def started(self):
        """Bug, build, process id, and whether that process had imported the server."""
        return [tuple(line.split()) for line in self.journal.read_text().splitlines()]

    def rows(self, query):
        with self.database.read() as session:
            return [tuple(row) for row in session.execute(query)]

    def count(self, table, *conditions):
        return self.rows(select(func.count()).select_from(table).where(*conditions))[0][0]

    def workers(self):
        with self.database.read() as session:
            return activity.live_workers(session)

    def is_done(self, runs):
        with contextlib.suppress(OperationalError):
            unassessed = self.count(BugRow, BugRow.input_version != BugRow.assessed_version)
            return self.count(RunRow, RunRow.verdict != "infra") >= runs and not (
                self.count(JobRow) or unassessed
            )


def kill(process):
    process.kill()
    process.wait()


def findings(database):
    """All that two sweeps of the same builds must agree on."""
    run = (RunRow.bug_id, BuildRow.version, RunRow.verdict, RunRow.signature, RunRow.fresh)
    change = (ChangeRow.bug_id, ChangeRow.type, ChangeRow.before, ChangeRow.after, ChangeRow.state)
    queries = {
        "runs": select(*run).join(BuildRow).where(RunRow.verdict != "infra"),
        "statuses": select(StandingRow.bug_id, StandingRow.status, StandingRow.since),
        "changes": select(*change),
        "events": select(ChangeRow.bug_id, EventRow.type).join_from(EventRow, ChangeRow),
    }
    with database.read() as session:
        return {name: Counter(map(tuple, session.execute(query))) for name, query in queries.items()}


def may_mount(parent):
    with contextlib.suppress(pytest.skip.Exception), small_disk(parent / "probe", 1):
        return True
    return False


@contextlib.contextmanager
def small_disk(folder, megabytes):
    folder.mkdir(exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("filling a disk needs the right to mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(disk):
    """To the last byte."""
    with (disk / "filler").open("wb", buffering=0) as filler, contextlib.suppress(OSError):
        while filler.write(bytes(2**20)):
            pass
    try:
        yield
    finally:
        (disk / "filler").unlink()
