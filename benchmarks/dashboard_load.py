"""Stores and assesses a new night's results at a steady rate, for the dashboard's benchmark.

    python benchmarks/dashboard_load.py RATE [COMMAND...]

With a compilewatch command, it does so in that command's process. It prints a line for each result.
"""

import random
import sys
import threading
import time
from datetime import timedelta

from dashboard_data import CHANNELS, ENVIRONMENT, timings
from sqlalchemy import select

from compilewatch.main import app
from compilewatch_common.settings import load_settings
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, BuildRow, RunRow
from compilewatch_server.results.derivation import assess_pending
from compilewatch_server.store import ingest
from compilewatch_server.store.ingest import NewRun


def store_forever(rate: float) -> None:
    """Each bug does what it did the night before."""
    settings, chance, channel = load_settings(), random.Random(), next(iter(CHANNELS))
    database, due = Database.configured(settings), time.monotonic()
    while True:
        with database.write() as session:
            bugs = list(session.scalars(select(BugRow.id)))
            last = session.scalars(select(BuildRow).filter_by(channel=channel).order_by(-BuildRow.id)).first()
            assert last and last.published_at
            day = last.published_at + timedelta(days=1)
            version = f"{last.version[:-8]}{day:%Y%m%d}"
            session.add(BuildRow(channel=channel, version=version, index=last.index, published_at=day))
        for bug in chance.sample(bugs, len(bugs)):
            with database.read() as session:
                earlier = (
                    select(RunRow).join(BuildRow).where(RunRow.bug_id == bug, BuildRow.channel == channel)
                )
                run = session.scalars(earlier.order_by(RunRow.build_id.desc()).limit(1)).one()
            names = "revision verdict kind signature reason layer graphs graph_breaks".split()
            result = NewRun(
                **{name: getattr(run, name) for name in names},
                **{"bug": bug, "channel": channel, "build": version, "environment": ENVIRONMENT},
                timings=timings(chance, run.timings["compile_work"]),
                log=f"A run of {bug} on {version}.\n" * 50,
            )
            with database.write() as session:
                ingest.store_runs(session, [result])
            assess_pending(database, settings)
            print("stored", flush=True)
            due = max(due + 1 / rate, time.monotonic())
            time.sleep(max(0, due - time.monotonic()))


if __name__ == "__main__":
    thread = threading.Thread(target=store_forever, args=[float(sys.argv[1])], daemon=True)
    thread.start()
    if sys.argv[2:]:
        app(sys.argv[2:])
    thread.join()
