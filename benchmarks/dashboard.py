"""How the dashboard's and the API's times grow with the catalog, and what they are while results arrive.

    python benchmarks/dashboard.py FOLDER [--postgresql URL] [--bugs 2000] [--nights 730] [--rounds 100]

It generates two installations, one with a tenth of the bugs, and keeps them in FOLDER for the next run.
The URL is a superuser's, on a server where it may make and drop the databases `dashboard_*`.
"""

import argparse
import contextlib
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil
import psycopg
from dashboard_data import ORIGINALS, bug_id, generate
from pydantic import SecretStr
from sqlalchemy import make_url

from compilewatch_common.settings import Settings, load_settings

REQUESTS = {
    "front page": "/",
    "bug page": "/bugs/{bug}",
    "history": "/api/v1/bugs/{bug}/history?channel=nightly-cpu",
    "status": "/api/v1/bugs/{bug}/status?torch={torch}",
    "changes": "/api/v1/changes",
}
_LOAD = str(Path(__file__).with_name("dashboard_load.py"))


@dataclass
class Server:
    bugs: int
    process: psutil.Process
    client: httpx.Client
    versions: list[str]
    seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    cpu: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def ask(self, name: str, chance: random.Random) -> None:
        """The bug and the version are drawn afresh, so that no cache can answer."""
        bug = bug_id(chance.randrange(ORIGINALS), chance.randrange(self.bugs // ORIGINALS))
        path = REQUESTS[name].format(bug=bug, torch=chance.choice(self.versions))
        used, started = sum(self.process.cpu_times()[:2]), time.perf_counter()
        self.client.get(path).raise_for_status()
        self.seconds[name].append(time.perf_counter() - started)
        self.cpu[name] += sum(self.process.cpu_times()[:2]) - used

    def milliseconds(self, name: str, percentile: int) -> float:
        return 1000 * statistics.quantiles(self.seconds[name], n=100, method="inclusive")[percentile - 1]

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def installation(folder: Path, postgresql: str | None, bugs: int, nights: int) -> Settings:
    name = f"dashboard_{bugs}_{nights}"
    home = folder / f"{'postgresql' if postgresql else 'sqlite'}_{name}"
    is_kept = (home / "complete").exists()
    if not is_kept:
        shutil.rmtree(home, ignore_errors=True)
        (home / "bugs").mkdir(parents=True)
    settings = load_settings(data=home / "data", catalog=[home / "bugs"], channel=[])
    url = postgresql and make_url(postgresql).set(database=name).render_as_string(hide_password=False)
    settings.database = SecretStr(url) if url else None
    if not is_kept:
        if postgresql:
            with psycopg.connect(postgresql, autocommit=True) as connection:
                connection.execute(f"DROP DATABASE IF EXISTS {name}")
                connection.execute(f"CREATE DATABASE {name}")
        started = time.monotonic()
        generate(settings, bugs, nights)
        (home / "complete").touch()
        print(f"Generated {bugs:,} bugs in {time.monotonic() - started:.0f} s", flush=True)
    return settings


@contextlib.contextmanager
def running(settings: Settings, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
    own = {"DATA": settings.data, "CATALOG": f'["{settings.own_catalog}"]', "CHANNEL": "[]"}
    own |= {"DATABASE": settings.database.get_secret_value()} if settings.database else {}
    variables = {key: value for key, value in os.environ.items() if not key.startswith("COMPILEWATCH_")}
    variables |= {f"COMPILEWATCH_{key}": str(value) for key, value in own.items()}
    variables["COMPILEWATCH_API__REQUESTS_PER_MINUTE"] = "1000000"
    with (settings.data / "output").open("wb") as output:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], env=variables, stdout=output)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def serving(settings: Settings, bugs: int, *program: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with (
        running(settings, *program, "serve", "--port", port) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client,
    ):
        while True:
            assert process.poll() is None, "the server did not start"
            with contextlib.suppress(httpx.TransportError):
                builds = client.get("/api/v1/builds", params={"limit": 1000}).json()["items"]
                break
            time.sleep(0.2)
        yield Server(bugs, psutil.Process(process.pid), client, [build["version"] for build in builds])


def measure(servers: Sequence[Server], rounds: int) -> None:
    """The servers take turns, so that whatever else the machine does falls on each alike."""
    chance = random.Random(0)
    for number in range(-3, rounds):
        for server in servers:
            if number == 0:
                server.seconds.clear()
                server.cpu.clear()
            for name in REQUESTS:
                server.ask(name, chance)


def report(heading: str, rows: dict[str, list[float]], *servers: Server) -> None:
    print(f"\n{heading}; load average {os.getloadavg()[0]:.1f}")
    print(" " * 24 + "".join(f"{name:>12}" for name in REQUESTS))
    for label, values in rows.items():
        print(f"{label:24}" + "".join(f"{value:12.{2 if label == 'ratio' else 0}f}" for value in values))
    print(f"peak memory: {max(server.peak_megabytes() for server in servers):.0f} MB", flush=True)


def under_load(heading: str, server: Server, settings: Settings, rounds: int) -> None:
    def stored() -> int:
        return (settings.data / "output").read_text().count("stored")

    while not stored():
        time.sleep(0.2)
    before, started = stored(), time.monotonic()
    measure([server], rounds)
    rate = (stored() - before) / (time.monotonic() - started)
    rows = {f"p{each}, ms": [server.milliseconds(name, each) for name in REQUESTS] for each in (50, 95)}
    report(f"{heading} stores and assesses {rate:.1f} results a second", rows, server)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--postgresql", metavar="URL")
    parser.add_argument("--bugs", type=int, default=2000, help="a multiple of 500")
    parser.add_argument("--nights", type=int, default=730)
    parser.add_argument("--rounds", type=int, default=100, help="0 only generates")
    parser.add_argument("--rate", type=float, default=1, help="results a second")
    options = parser.parse_args()
    if options.bugs <= 0 or options.bugs % (10 * ORIGINALS):
        parser.error(f"--bugs must be a multiple of {10 * ORIGINALS}")
    few, many, rounds = options.bugs // 10, options.bugs, options.rounds
    small, large = (installation(options.folder, options.postgresql, n, options.nights) for n in (few, many))
    if not rounds:
        return
    with serving(large, many, "-m", "compilewatch") as server:
        with serving(small, few, "-m", "compilewatch") as tenth:
            measure([tenth, server], rounds)
            low, high = ([each.milliseconds(name, 50) for name in REQUESTS] for each in (tenth, server))
        rows = {f"median, {few:,} bugs, ms": low, f"median, {many:,} bugs, ms": high}
        rows["ratio"] = [slow / fast for fast, slow in zip(low, high, strict=True)]
        rows["server's CPU, ms"] = [1000 * server.cpu[name] / rounds for name in REQUESTS]
        report("Nothing is being stored", rows, server)
        with running(large, _LOAD, options.rate):
            under_load("Another process", server, large, rounds)
    with serving(large, many, _LOAD, options.rate) as server:
        under_load("The server itself", server, large, rounds)


if __name__ == "__main__":
    main()
