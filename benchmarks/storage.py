"""Bytes per run on both databases, and the speed of copying, backing up, restoring and scraping.

    python benchmarks/storage.py POSTGRESQL_URL [--nights N]

The runs are the bundled sweep's, stored again under a new nightly for each night. The database must be empty.
"""

import argparse
import gzip
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import func, insert, select, text

from compilewatch_common.resources import BUNDLED_HISTORY
from compilewatch_common.settings import load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BuildRow, LogRow, PointRow, RunRow
from compilewatch_server.operations.backups import restore_backup, write_backup
from compilewatch_server.operations.copying import copy_database
from compilewatch_server.operations.importing import import_lines
from compilewatch_server.operations.metrics import StateCollector
from compilewatch_server.store import logs

_SQLITE_SIZES = """
    SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name) GROUP BY tbl_name"""
_POSTGRESQL_SIZES = "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables"


def fill(service: Service, nights: int) -> None:
    with gzip.open(BUNDLED_HISTORY, "rt") as lines:
        import_lines(service.database, lines, BUNDLED_HISTORY, service.settings.data)
    service.assess()
    with service.database.write() as session:
        connection = session.connection()
        runs, points = (connection.execute(select(table)).mappings().all() for table in (RunRow, PointRow))
        texts = [logs.read(session, run["log_id"]) for run in runs]
        builds = list(session.scalars(select(BuildRow)))
        print(f"The sweep has {len(runs):,} runs and {len(set(texts)):,} different logs.")
        for night in range(nights):
            copies = {b.id: BuildRow(channel=b.channel, version=f"{b.version}.dev{night}") for b in builds}
            session.add_all(copies.values())
            session.flush()
            # No night shares a log with another, which is the worst case.
            log_ids = logs.store(session, [f"{night}{each}" for each in texts])
            again = [
                {**run, "id": uuid.uuid4().hex, "build_id": copies[run["build_id"]].id, "log_id": log_id}
                for run, log_id in zip(runs, log_ids, strict=True)
            ]
            connection.execute(insert(RunRow), again)
            connection.execute(
                insert(PointRow), [{**p, "build_id": copies[p["build_id"]].id} for p in points]
            )


def report_sizes(database: Database, runs: int) -> None:
    with database.read() as session:
        found = session.execute(text(_SQLITE_SIZES if database.is_sqlite else _POSTGRESQL_SIZES))
        sizes = {name: size // runs for name, size in found}
    print(database.engine.name, "bytes per run:", {name: sizes[name] for name in ("runs", "points", "logs")})


def timed(name: str, runs: int, work: Callable[[], object]) -> None:
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    print(f"{name}: {seconds:.2f} s, {runs / seconds:,.0f} runs a second")


def main(url: str, nights: int, folder: Path) -> None:
    here = load_settings(data=folder / "sqlite", channel=[]).model_copy(update={"database": None})
    there = load_settings(data=folder / "postgresql", database=SecretStr(url), channel=[])
    service, postgresql, file = Service(here), Database.configured(there), folder / "backup.tar.gz"
    fill(service, nights)
    with service.database.read() as session:
        runs, stored = (session.scalar(select(func.count()).select_from(t)) or 0 for t in (RunRow, LogRow))
    print(f"{runs:,} runs and {stored:,} logs")
    timed("copy to PostgreSQL", runs, lambda: copy_database(service.database, postgresql))
    for database in (service.database, postgresql):
        report_sizes(database, runs)
        timed("scrape", runs, StateCollector(database).collect)
    with file.open("wb") as output:
        timed("backup of PostgreSQL", runs, lambda: write_backup(there, output))
    print(f"backup bytes per run: {file.stat().st_size // runs}")
    with file.open("rb") as content:
        timed("restore to PostgreSQL", runs, lambda: restore_backup(there, content, file, replace=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--nights", type=int, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.url, options.nights, Path(scratch))
