"""The real command, with tasks not really run: `python -m tests.server.work.stand_in worker`.

A bug's `env` says what to do: FAILS lists the builds that it fails on, WAIT is its run time in seconds,
NOISE is its log's length, and it kills its worker while the file at KILLS exists. Each start is written to
the file at $STAND_IN_JOURNAL, and waits while it is beyond the number in the file `allowed` beside that.
With $STAND_IN_IS_REAL, tasks only wait their turn like this, and are then really run.
With HAS_COMMITS in a bug's `env`, each build names a commit.
The time of a `sweep --for 1h` is up as soon as the file `time-up` exists beside the journal.
"""

import fcntl
import hashlib
import os
import secrets
import signal
import sys
import time
from pathlib import Path

from compilewatch.main import app
from compilewatch_common.jobs import Progress
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_worker.running.worker import Worker
from compilewatch_worker.system.disk import require_room
from compilewatch_worker.system.machine import InfraError

SIGNATURE = "ValueError at _inductor/ir.py:lower: cannot lower this operator"


def outcome(build, task):
    script = task.bug.meta.env
    fails = build.version in script.get("FAILS", "").split()
    finding = {"verdict": "fail", "kind": "error", "signature": SIGNATURE} if fails else {"verdict": "pass"}
    log = secrets.token_hex(int(script.get("NOISE", 100)) // 2)
    commit = hashlib.sha1(build.version.encode()).hexdigest() if "HAS_COMMITS" in script else None
    environment = Environment(compiler="g++ 12", commit=commit)
    return Outcome(**finding, graphs=1, fresh=task.fresh, log=log, environment=environment)


def _take_turn(task, build):
    has_server = any(name.startswith(("compilewatch_server", "sqlalchemy")) for name in list(sys.modules))
    journal = Path(os.environ["STAND_IN_JOURNAL"])
    with journal.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(task.bug.id, build, os.getpid(), has_server, file=file, flush=True)
        number = journal.read_text().count("\n")
    allowed = journal.with_name("allowed")
    while allowed.exists() and number > int(allowed.read_text()):
        time.sleep(0.05)


def attempt_all(self, setup, tasks, progress):
    build = setup.torch
    progress(Progress("running", f"Running {len(tasks)} on torch {build.version}"))
    for task in tasks:
        _take_turn(task, build.version)
        script = task.bug.meta.env
        if "KILLS" in script and Path(script["KILLS"]).exists():
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(float(script.get("WAIT", 0)))
        try:
            require_room(self.settings.data)
        except InfraError as error:
            yield task, Outcome(verdict="infra", reason=str(error))
        else:
            yield task, outcome(build, task)


def attempt_in_turn(self, bench, installed, task, attempt=Worker._attempt):
    if task.bug.id != "proof":  # The samples that prove a build give no result for a test to wait for.
        _take_turn(task, bench.warm.facts.torch)
    return attempt(self, bench, installed, task)


def _obey_the_tests_clock():
    from compilewatch_server.store import activity
    from compilewatch_server.work import celery_carrier
    from compilewatch_server.work.background import Errand

    # The end may come at any moment, so workers call often, and the sweep waits however slow they are.
    activity.HEARTBEAT_SECONDS, celery_carrier._DISMISSAL_SECONDS = 1, 300
    time_up, wait = Path(os.environ["STAND_IN_JOURNAL"]).with_name("time-up"), Errand.wait

    def wait_until_told(self, until):
        while not wait(self, min(until, time.monotonic() + 0.05)):
            if time_up.exists() or time.monotonic() >= until:
                return False
        return True

    Errand.wait = wait_until_told


if __name__ == "__main__":
    if "1h" in sys.argv:
        _obey_the_tests_clock()
    if os.environ.get("STAND_IN_IS_REAL"):
        Worker._attempt = attempt_in_turn
    else:
        Worker.attempt_all = attempt_all
    app()
