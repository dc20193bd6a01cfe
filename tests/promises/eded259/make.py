"""Writes this folder's files with the commands of commit eded259, on real torch. See ../README.md."""

# ruff: noqa: I001 (these are the release's modules, which the sorter cannot find in today's tree)

import contextlib
import gzip
import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from surfaces import describe_commands

from compilewatch_common.settings import Settings, load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.web.app import create_app
from tests.support.index import NightlyIndex
from tests.support.patches import LOWERING, diff, shipped
from tests.support.processes import COMMAND, eventually, free_port
from tests.support.suites import write_project
from tests.support.wheels import FAULT, real_torch_wheel
from tests.worker.harness.test_ways import PLANTED

HERE = Path(__file__).parent
OLD, NEW = "2.14.0.dev20260101", "2.14.0.dev20260102"
LASTING_FAULT = FAULT.replace("sinh", "tanh")
"""Compiled `tanh` is wrong on both nightlies, as is an exported `tan`. `sinh` is wrong only on the old."""
CONFIG = """
data = "data"
catalog = ["bugs"]
variants.count = 2
explanations.budget = 120
operations.keep_logs_days = 0
github.api_url = "http://127.0.0.1:1"
suite = [{name = "tiny", project = "tiny"}]
"""
HEALTHY_TEST = """import torch

def test_healthy():
    torch.compile(torch.neg, backend="eager")(torch.ones(2))
"""
UNARY = "torch.compile(torch.{})(torch.linspace(-1, 1, 32))"
BACKEND = """def backend(graph, inputs):
    {}
    return graph

torch.compile(torch.neg, backend=backend)(torch.ones(2))"""
CHEAP = 'torch.compile(torch.neg, backend="eager")(torch.ones(2))'
RECOMPILES = f"""fast = torch.compile(lambda x: x + 1, backend="eager", dynamic=False)
for size in (2, 3, 4) if "{OLD}" in torch.__version__ else (2,):
    fast(torch.ones(size))"""
BREAKS = f"""def f(x):
    x = x + 1
    if is_new:
        torch._dynamo.graph_break()
    return x * 2

is_new = "{NEW}" in torch.__version__
torch.compile(f, backend="eager")(torch.ones(2))"""
BUGS = {
    "sinh": ('upstream = "example/project#1"', UNARY.format("sinh")),
    "tanh": ('upstream = "example/project#2"', UNARY.format("tanh")),
    "healthy": ("", CHEAP),
    "exported": (
        "",
        "class Tan(torch.nn.Module):\n    def forward(self, x):\n        return x.tan()\n\n"
        "torch.export.export(Tan(), (torch.ones(2),)).module()(torch.ones(2))",
    ),
    "recompiles": ("max_graphs = 2", RECOMPILES),
    "breaks": ("max_graph_breaks = 0", BREAKS),
    "warns": (
        'reported_warning = "needless"\nreported_kind = "error"',
        "import warnings\n\n" + BACKEND.format('warnings.warn("a needless warning")'),
    ),
    "slow_call": ('max_slowdown = 1.5\nreported_kind = "timeout"', CHEAP),
    "raises": ("max_graphs = 2", BACKEND.format('raise ValueError("cannot lower this")')),
}
SLOW_BUGS = {
    "slow_compile": ("max_compile_ratio = 0.001", CHEAP),
    "hangs": ("timeout = 15", "import time\n\n" + BACKEND.format("time.sleep(600)")),
}
"""These are run only on the new nightly, and are not explained."""
IN_TEN_YEARS = [
    sys.executable,
    "-c",
    "import time, time_machine\n"
    "time_machine.travel(time.time() + 3650 * 86400).start()\n"
    "from compilewatch.main import app\napp()",
]


def script(keys, code):
    block = "".join(
        f"# {line}\n" for line in ["/// script", "[tool.compilewatch]", *keys.splitlines(), "///"]
    )
    return f"{block}import torch\n\n{code}\n"


def write_bugs(bugs):
    Path("bugs").mkdir(exist_ok=True)
    for name, parts in bugs.items():
        Path("bugs", f"{name}.py").write_text(script(*parts))


def run(*arguments, **variables):
    env = os.environ | {f"COMPILEWATCH_{name}": value for name, value in variables.items()}
    command = [*COMMAND, *arguments, "--config", "config.toml"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


@contextlib.contextmanager
def serving(token, command=COMMAND):
    port, bearer = free_port(), {"Authorization": f"Bearer {token}"}
    with (
        subprocess.Popen([*command, "serve", "--config", "config.toml", "--port", str(port)]) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", headers=bearer, timeout=60) as client,
    ):
        try:
            eventually(lambda: client.get("overview").is_success)
            yield client
        finally:
            server.terminate()


def tell_story():
    """Fill the database, and return the token and the ids of the checks."""
    wheel, export = real_torch_wheel(), "torch/export/_trace.py"
    write_bugs(BUGS)
    write_project(Path("tiny"), test_healthy=HEALTHY_TEST)
    sound = shipped(wheel, LOWERING)
    requests = [
        {"script": script(*BUGS["breaks"])},
        {"bugs": ["tanh", "warns"], "patch": diff(LOWERING, sound + LASTING_FAULT, sound)},
    ]
    with NightlyIndex(wheel, Path.cwd(), fault=(20260101, 20260101)) as index:
        for date in (20260101, 20260102):
            index.publish(date, appended={LOWERING: LASTING_FAULT, export: PLANTED[export]})
        Path("config.toml").write_text(f'{CONFIG}channel = [{{name = "nightly-cpu", index = "{index.url}"}}]')
        token = run("token", "create", "old bot").strip()
        run("sweep")
        with serving(token) as client:
            asked = [client.post("checks", json=each | {"torch": NEW}) for each in requests]
        run("sweep")
        write_bugs(SLOW_BUGS)
        run("sweep", "--torch", NEW, EXPLANATIONS__AUTOMATIC="false")
    Path("config.toml").write_text(f"{CONFIG}channel = []\n")
    run("sweep")
    # No setting keeps a check for ever.
    with contextlib.closing(sqlite3.connect("data/compilewatch.db")) as database, database:
        database.execute("UPDATE checks SET expires_at = '2200-01-01 00:00:00.000000'")
    return token, [each.raise_for_status().json()["id"] for each in asked]


def ask(client, checks):
    """Return the API's answers, by path."""

    def get(path):
        return client.get(path).raise_for_status().json()

    paths = "bugs bugs?suite=tiny suites/tiny changes events bisections builds candidates".split()
    paths += [f"checks/{check}" for check in checks]
    for bug in [each["id"] for listing in paths[:2] for each in get(listing)["items"]]:
        views = ["", "/history", f"/status?torch={OLD}", f"/status?torch={NEW}"]
        views += [view for view in ("/cause", "/variants") if client.get(f"bugs/{bug}{view}").is_success]
        paths += [f"bugs/{bug}{view}" for view in views]
        paths += [f"runs/{point['runs'][0]}" for point in get(f"bugs/{bug}/history")["items"]]
    return {path: get(path) for path in paths}


def ask_after_import(paths):
    """Return the answers of a new installation that has only imported the export."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("bugs", "tiny"):
            shutil.copytree(name, Path(scratch, name))
        for name in ("config.toml", "export.jsonl.gz"):
            shutil.copy(name, scratch)
        with contextlib.chdir(scratch):
            run("import", "export.jsonl.gz")
            run("sweep")
            with serving(run("token", "create", "new bot").strip()) as client:
                return {path: client.get(path).raise_for_status().json() for path in paths}


def timeless(early, late):
    """Return an answer with "<varies>" in place of whatever the clock changed."""
    if isinstance(early, dict) and isinstance(late, dict) and early.keys() == late.keys():
        return {key: timeless(early[key], late[key]) for key in early}
    if isinstance(early, list) and isinstance(late, list) and len(early) == len(late):
        return [timeless(*pair) for pair in zip(early, late, strict=True)]
    return early if early == late else "<varies>"


def save(name, value):
    text = json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n"
    (HERE / name).write_bytes(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)


def record(release, token, checks):
    run("backup", "--replace", "backup.tar.gz")
    run("export", "export.jsonl.gz")
    (HERE / "compilewatch.db.gz").write_bytes(
        gzip.compress(Path("data/compilewatch.db").read_bytes(), mtime=0)
    )
    with serving(token) as client:
        early = ask(client, checks)
        locked = [
            word for bug in ("example/project#1", "example/project#2", "breaks") for word in ("--bug", bug)
        ]
        run("lock", "tiny", "--server", f"http://127.0.0.1:{client.base_url.port}", *locked)
    with serving(token, IN_TEN_YEARS) as client:
        save("answers.json.gz", timeless(early, ask(client, checks)))
    paths = [path for path in early if path.startswith("bugs/")]
    save("imported.json.gz", timeless(ask_after_import(paths), ask_after_import(paths)))
    for name in ("backup.tar.gz", "export.jsonl.gz", "torch-bugs.lock"):
        shutil.copyfile(name, HERE / name)
    files = [Path("config.toml"), *Path("bugs").iterdir(), *Path("tiny").rglob("*.*")]
    save("files.json.gz", {str(path): path.read_text() for path in sorted(files)})
    save("access.json", {"token": token})
    migrations = sorted(release.glob("migrations/versions/*.py"))
    save("migrations.json", {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in migrations})


def record_interfaces():
    save("openapi.json.gz", create_app(Service(load_settings(Path("config.toml")))).openapi())
    save("commands.json.gz", describe_commands())
    save("settings.json.gz", Settings.model_json_schema())


if __name__ == "__main__":
    top = Path.cwd()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record(top, *tell_story())
        record_interfaces()
