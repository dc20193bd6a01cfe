"""A server on a database of its own, for fleet.py."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
import psutil
import psycopg
from sqlalchemy import Select, func, make_url, select

from compilewatch_common.catalog import bug_files
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import Base, BugRow


class Rig(contextlib.ExitStack):
    def __init__(self, folder: Path, database: str, broker: str) -> None:
        super().__init__()
        self.folder, self.url, self.token = folder, database, secrets.token_hex(16)
        self.database = Database(folder / "data", database)
        self.callback(self.database.engine.dispose)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        self.site = f"http://127.0.0.1:{port}"
        for name in ("bugs", "wheels"):
            (folder / name).mkdir()
        settings = {
            "DATA": folder / "data",
            "DATABASE": database,
            "CATALOG": json.dumps([str(folder / "bugs")]),
            "CHANNEL": json.dumps([{"name": "nightly-cpu", "index": str(folder / "wheels")}]),
            "PORT": port,
            "POLL_INTERVAL": 0.5,
            "JOBS": 1,
            "FLEET__BROKER": broker,
            "FLEET__TOKEN": self.token,
            "OPERATIONS__LOG_LEVEL": "error",
        }
        self._variables = os.environ | {f"COMPILEWATCH_{key}": str(value) for key, value in settings.items()}

    def write_bugs(self, count: int) -> dict[str, str]:
        """Copies of the bundled CPU bugs. Returns each one's original, by id."""
        scripts = {path.stem: path.read_text() for path in bug_files([BUNDLED_CATALOG])}
        names = [name for name, script in scripts.items() if '"cpu"' in script.partition("\n# ///\n")[0]]
        originals = {f"{names[n % len(names)]}-{n}": names[n % len(names)] for n in range(count)}
        for name, original in originals.items():
            (self.folder / "bugs" / f"{name}.py").write_text(scripts[original])
        return originals

    def publish(self, version: str) -> None:
        (self.folder / "wheels" / f"torch-{version}+cpu-py3-none-any.whl").touch()

    def start(self, *arguments: str) -> psutil.Process:
        process = self.enter_context(subprocess.Popen([sys.executable, *arguments], env=self._variables))
        self.callback(process.kill)
        return psutil.Process(process.pid)

    def serve(self) -> psutil.Process:
        server = self.start("-m", "compilewatch", "serve")
        wait_until(lambda: httpx.get(f"{self.site}/healthz").is_success)
        return server

    def read(self, query: Select[Any]) -> Any:
        with self.database.read() as session:
            return session.scalar(query)

    def count(self, table: type[Base]) -> int:
        return int(self.read(select(func.count()).select_from(table)))

    def is_assessed(self) -> bool:
        return not self.read(select(func.count()).where(BugRow.input_version != BugRow.assessed_version))


@contextlib.contextmanager
def rig_on(database: str, broker: str) -> Iterator[Rig]:
    name = f"benchmark_{secrets.token_hex(4)}"
    url = make_url(database).set(database=name).render_as_string(hide_password=False)
    with psycopg.connect(database, autocommit=True) as connection, tempfile.TemporaryDirectory() as folder:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            with Rig(Path(folder), url, broker) as rig:
                yield rig
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def wait_until(condition: Callable[[], object]) -> None:
    while True:
        with contextlib.suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.2)
