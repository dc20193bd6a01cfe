"""What commit eded259 stored opens whole, and gets the answers that it gave: see README.md."""

import contextlib
import gzip
import hashlib
import json
import shutil
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import httpx
import pytest

from tests.promises.release import losses, recorded
from tests.support.processes import COMMAND, compilewatch, eventually, free_port

RENAMED = [
    # bug, field, what eded259 said, what is said today
    ("recompiles", "kind", "error", "recompile"),
    ("breaks", "kind", "error", "graph_break"),
    ("script", "kind", "error", "graph_break"),
    ("warns", "kind", "error", "warning"),
    ("warns", "reported_kind", "error", "warning"),
    ("slow_compile", "kind", "timeout", "slow_compile"),
    ("slow_call", "kind", "timeout", "slow_call"),
    ("slow_call", "reported_kind", "timeout", "slow_call"),
    ("raises", "kind", None, "recompile"),  # Its own failure was never seen, so its key gives the kind.
    ("tiny.*", "status", "never_reproduced", "passing"),
    ("exported", "layer", "aotautograd", "export"),
]
"""The only values that may differ from the release's. Each of them must."""

TOP, FOLDER = Path(__file__).parents[2], Path(__file__).with_name("eded259")
ANSWERS = recorded("answers.json.gz", FOLDER)
FILES = recorded("files.json.gz", FOLDER)
TOKEN = recorded("access.json", FOLDER)["token"]
BUGS = [bug["id"] for listing in ("bugs", "bugs?suite=tiny") for bug in ANSWERS[listing]["items"]]
LOCK = FOLDER / "torch-bugs.lock"
OLD, NEW = "2.14.0.dev20260101", "2.14.0.dev20260102"


def renamed(value, bug=None, fields=()):
    """Return a part of a released answer as today's should read. It is about the bug last named around it."""
    if isinstance(value, dict):
        bug = value.get("bug") or (value["id"] if value.get("id") in BUGS else bug)
        return {key: renamed(each, bug, (*fields, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [renamed(each, bug, fields) for each in value]
    for pattern, field, old, new in RENAMED:
        if field in fields and value == old and fnmatchcase(bug or "", pattern):
            return new
    return value


def lost_answers(client, answers=ANSWERS):
    found = []
    for path, answer in answers.items():
        response = client.get(f"/api/v1/{path}")
        assert response.status_code == 200, (path, response.text)
        bug = path.split("/")[1] if path.startswith("bugs/") else None
        found += losses(renamed(answer, bug), response.json(), path)
    return found


class Installation:
    """The release's configuration and project, with an empty database and no bug files."""

    def __init__(self, folder):
        self.folder, self.config = folder, folder / "config.toml"
        for name in ("bugs", "data"):
            (folder / name).mkdir()
        self.write("config.toml", "tiny/")

    def write(self, *prefixes):
        for name, text in FILES.items():
            if name.startswith(prefixes):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(text)

    def unpack(self):
        self.write("bugs/")
        database = gzip.decompress((FOLDER / "compilewatch.db.gz").read_bytes())
        (self.folder / "data" / "compilewatch.db").write_bytes(database)

    def run(self, *arguments):
        done = compilewatch(*arguments, "--config", self.config, cwd=self.folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextlib.contextmanager
    def serving(self, token=TOKEN):
        # With no channel, this only reads the bug files and the project, and assesses what is waiting.
        self.run("sweep")
        port, bearer = free_port(), {"Authorization": f"Bearer {token}"}
        with (
            subprocess.Popen([*COMMAND, "serve", "--config", self.config, "--port", str(port)]) as server,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=bearer, timeout=60) as client,
        ):
            try:
                eventually(lambda: server.poll() is not None or client.get("/healthz").is_success)
                yield client
            finally:
                server.terminate()


@pytest.fixture
def home(tmp_path, dialect, request, monkeypatch):
    if dialect == "postgresql":
        monkeypatch.setenv("COMPILEWATCH_DATABASE", request.getfixturevalue("postgresql_url"))
    return Installation(tmp_path)


@pytest.mark.database("sqlite")
def test_the_database_gives_the_same_answers_and_the_same_lock_file(home):
    home.unpack()
    lock = Path(shutil.copy(LOCK, home.folder))
    with home.serving() as client:
        assert lost_answers(client) == []
        home.run("lock", "--server", str(client.base_url))
    released = json.loads(LOCK.read_text()) | {"server": str(client.base_url)}
    assert losses(released, json.loads(lock.read_text())) == []


def test_the_backup_restores(home):
    home.run("restore", FOLDER / "backup.tar.gz")
    restored = {f"bugs/{path.name}": path.read_text() for path in (home.folder / "bugs").iterdir()}
    assert restored == {name: text for name, text in FILES.items() if name.startswith("bugs/")}
    with home.serving() as client:
        assert lost_answers(client) == []


@pytest.mark.database("sqlite")
def test_the_export_imports(home):
    home.write("bugs/")
    home.run("import", FOLDER / "export.jsonl.gz")
    _, *records, _ = map(json.loads, gzip.decompress((FOLDER / "export.jsonl.gz").read_bytes()).splitlines())
    _, *today, _ = map(json.loads, home.run("export", "--private").splitlines())
    files = {each["id"]: each["code"] for each in today if each["type"] == "suite_file"}
    today = [each for each in today if each["type"] != "suite_file"]
    for each in (each for each in today if each.get("suite_file")):
        each["script"] += files[each["suite_file"]]
    types = {"revision", "build", "environment", "run", "graph", "explanation", "variation"}
    assert ({record["type"] for record in records}, len(today)) == (types, len(records))
    assert [record for record in renamed(records) if all(losses(record, other) for other in today)] == []

    with home.serving(home.run("token", "create", "new bot").strip()) as client:
        assert lost_answers(client, recorded("imported.json.gz", FOLDER)) == []


@pytest.mark.parametrize(
    ("torch", "expected"), [(OLD, {"fixed", "failing"}), (NEW, {"failing", "regressed"})]
)
def test_the_plug_in_expects_the_failures_that_the_lock_file_lists(torch, expected, tmp_path):
    shutil.copy(LOCK, tmp_path)
    marked = {"fixed": "example/project#1", "failing": "example/project#2", "regressed": "breaks"}
    (tmp_path / "test_a.py").write_text(
        "import pytest\n"
        + "".join(
            f"@pytest.mark.torch_bug({bug!r})\ndef test_{name}():\n    assert {name not in expected}\n"
            for name, bug in marked.items()
        )
    )
    info = tmp_path / "site" / "torch-0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: torch\nVersion: {torch}+cpu\n")
    variables = {
        "PYTHONPATH": f"{TOP / 'pytest-plugin'}:{info.parent}",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-q", "-ppytest_compilewatch"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
    assert (done.returncode, "1 passed, 2 xfailed in" in done.stdout) == (0, True), done.stdout


def test_its_migrations_are_unedited():
    released = recorded("migrations.json", FOLDER)
    paths = (TOP / "migrations" / "versions" / name for name in released)
    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths} == released
