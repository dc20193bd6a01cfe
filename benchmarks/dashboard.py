"""The dashboard's and the API's times: as data grows, while results arrive, and under a crowd.

    python benchmarks/dashboard.py FOLDER [--postgresql URL] [--against CHECKOUT] [--bugs 2000] [--rounds 100]
                                   [--one-client]

It generates three installations, and keeps them in FOLDER for the next run: a whole one, one with a tenth of
the bugs, and one with a tenth of the nights too. With `--against`, it compares this code with another
checkout's, which must run on this interpreter's packages and generates data of its own.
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
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil
import psycopg
from dashboard_data import ORIGINALS, bug_id, failure, generate
from pydantic import SecretStr
from sqlalchemy import make_url

from compilewatch_common.settings import Settings, load_settings

REQUESTS = {
    "front page": "/",
    "bug page": "/bugs/{bug}",
    "history": "/api/v1/bugs/{bug}/history?channel=nightly-cpu",
    "status": "/api/v1/bugs/{bug}/status?torch={torch}",
    "changes": "/api/v1/changes",
    "known": "/known?text={failure}",
    "triage": "/triage",
}
CROWDS = {"front page": ["front page"], "bug page": ["bug page"], "both": ["front page", "bug page"]}
CLIENTS = 30
HERE = Path(__file__).resolve().parents[1]
_LOAD = "benchmarks/dashboard_load.py"


@dataclass
class Server:
    bugs: int
    process: psutil.Process
    client: httpx.Client
    versions: list[str]
    seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    cpu: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def path(self, name: str, chance: random.Random) -> str:
        """Draw a bug and a version afresh, so that no cache can answer."""
        original = chance.randrange(ORIGINALS)
        bug = bug_id(original, chance.randrange(self.bugs // ORIGINALS))
        signature = quote(failure(original)["signature"])
        return REQUESTS[name].format(bug=bug, torch=chance.choice(self.versions), failure=signature)

    def ask(self, name: str, chance: random.Random) -> None:
        path = self.path(name, chance)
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
    """Return the settings of a generated installation, generating it unless it was kept."""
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


def environment(checkout: Path) -> dict[str, str]:
    variables = {key: value for key, value in os.environ.items() if not key.startswith("COMPILEWATCH_")}
    packages = (str(checkout / name) for name in ("cli", "common", "server", "worker"))
    return variables | {"PYTHONPATH": os.pathsep.join(packages)}


@contextlib.contextmanager
def running(checkout: Path, settings: Settings, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
    own = {"DATA": settings.data, "CATALOG": f'["{settings.own_catalog}"]', "CHANNEL": "[]"}
    own |= {"DATABASE": settings.database.get_secret_value()} if settings.database else {}
    variables = environment(checkout) | {f"COMPILEWATCH_{key}": str(value) for key, value in own.items()}
    variables["COMPILEWATCH_GITHUB__API_URL"] = "http://127.0.0.1:1"  # A closed port: nothing is fetched.
    variables["COMPILEWATCH_API__REQUESTS_PER_MINUTE"] = "1000000"
    with (settings.data / "output").open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], cwd=checkout, env=variables, stdout=output
        )
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def serving(checkout: Path, settings: Settings, bugs: int, *program: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with (
        running(checkout, settings, *program, "serve", "--port", port) as process,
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
    print(" " * 28 + "".join(f"{name:>12}" for name in REQUESTS))
    for label, values in rows.items():
        print(f"{label:28}" + "".join(f"{value:12.{2 if label == 'ratio' else 0}f}" for value in values))
    print(f"peak memory: {max(server.peak_megabytes() for server in servers):.0f} MB", flush=True)


def crowd(server: Server, names: list[str], rounds: int) -> tuple[float, float]:
    """Return the pages a second that many clients get at once, and the health check's median meanwhile."""
    chance, checks = random.Random(0), []
    paths = [server.path(chance.choice(names), chance) for _ in range(max(4 * CLIENTS, 3 * rounds))]
    with ThreadPoolExecutor(CLIENTS) as clients:
        started = time.perf_counter()
        answers = [clients.submit(lambda path: server.client.get(path).status_code, path) for path in paths]
        while wait(answers, timeout=0.2).not_done:
            checks.append(server.client.get("/healthz").elapsed.total_seconds())
        seconds = time.perf_counter() - started
    assert {answer.result() for answer in answers} == {200}
    return len(paths) / seconds, 1000 * statistics.median(checks or [0])


def under_crowds(servers: dict[str, Server], rounds: int) -> None:
    print(f"\n{CLIENTS} clients at once: pages a second, and the median of /healthz meanwhile")
    for title, names in CROWDS.items():
        figures = {label: crowd(server, names, rounds) for label, server in servers.items()}
        cells = [f"{label} {rate:5.1f}/s, {health:4.0f} ms" for label, (rate, health) in figures.items()]
        rates = [rate for rate, _ in figures.values()]
        print(
            f"{title:12}",
            *cells,
            f"ratio {rates[-1] / rates[0]:.1f}" * (len(rates) > 1),
            sep="   ",
            flush=True,
        )


def growth(what: str, small: Server, large: Server, rounds: int) -> None:
    measure([small, large], rounds)
    low, high = ([each.milliseconds(name, 50) for name in REQUESTS] for each in (small, large))
    rows = {"median with a tenth, ms": low, "median with all, ms": high}
    rows["ratio"] = [slow / fast for fast, slow in zip(low, high, strict=True)]
    report(f"Ten times the {what}, and nothing is being stored", rows, large)


def percentiles(servers: dict[str, Server], rounds: int) -> dict[str, list[float]]:
    measure(list(servers.values()), rounds)
    return {
        f"{label}, p{each}, ms": [server.milliseconds(name, each) for name in REQUESTS]
        for each in (50, 95)
        for label, server in servers.items()
    }


def under_load(heading: str, label: str, server: Server, settings: Settings, rounds: int) -> None:
    def stored() -> int:
        return (settings.data / "output").read_text().count("stored")

    while not stored():
        time.sleep(0.2)
    before, started = stored(), time.monotonic()
    rows = percentiles({label: server}, rounds)
    rate = (stored() - before) / (time.monotonic() - started)
    report(f"{heading} stores and assesses {rate:.1f} results a second", rows, server)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--postgresql", metavar="URL")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--bugs", type=int, default=2000, help="a multiple of 500")
    parser.add_argument("--nights", type=int, default=730)
    parser.add_argument("--rounds", type=int, default=100, help="0 only generates")
    parser.add_argument("--rate", type=float, default=1, help="results a second")
    parser.add_argument(
        "--one-client", action="store_true", help="only one client, on the whole installation"
    )
    options = parser.parse_args()
    if options.bugs <= 0 or options.bugs % (10 * ORIGINALS):
        parser.error(f"--bugs must be a multiple of {10 * ORIGINALS}")
    if options.against and options.postgresql:
        parser.error("--against takes SQLite only, since both checkouts would name the same databases")
    few, many, rounds, nights = options.bugs // 10, options.bugs, options.rounds, options.nights
    folder = options.folder.resolve()
    sizes = [] if options.one_client else [(few, nights // 10), (few, nights)]
    smaller = [installation(folder, options.postgresql, *size) for size in sizes]
    sides = {"this": (HERE, installation(folder, options.postgresql, many, nights))}
    if other := options.against and options.against.resolve():
        command = [
            "benchmarks/dashboard.py",
            folder / "against",
            "--rounds=0",
            f"--bugs={many}",
            f"--nights={nights}",
        ]
        subprocess.run([sys.executable, *command], cwd=other, env=environment(other), check=True)
        sides = {"other": (other, installation(folder / "against", None, many, nights)), **sides}
    if not rounds:
        return
    program = ("-m", "compilewatch")
    with contextlib.ExitStack() as stack:
        servers = {name: stack.enter_context(serving(*side, many, *program)) for name, side in sides.items()}
        if smaller:
            young, small = smaller
            with serving(HERE, small, few, *program) as tenth:
                growth("bugs", tenth, servers["this"], rounds)
                with serving(HERE, young, few, *program) as shorter:
                    growth("nights", shorter, tenth, rounds)
        rows = percentiles(servers, rounds)
        for label, server in servers.items():
            rows[f"{label}, server's CPU, ms"] = [1000 * server.cpu[name] / rounds for name in REQUESTS]
        report("Nothing is being stored", rows, servers["this"])
        if options.one_client:
            return
        under_crowds(servers, rounds)
        for label, side in sides.items():
            with running(*side, _LOAD, options.rate):
                under_load("Another process", label, servers[label], side[1], rounds)
    for label, side in sides.items():
        with serving(*side, many, _LOAD, options.rate) as server:
            under_load("The server itself", label, server, side[1], rounds)


if __name__ == "__main__":
    main()
