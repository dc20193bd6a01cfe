"""Each main feature once, on real torch, through only the commands, the API and the files that they write.

There are three nightlies. Compiled `sinh` is wrong on the first two, and mended on the third. The tests share
one data folder, so that each build is installed once, but none depends on another.
"""

import json
import subprocess
from types import SimpleNamespace

import httpx
import pytest

from tests.support.index import NightlyIndex
from tests.support.patches import LOWERING, diff, shipped
from tests.support.processes import COMMAND, compilewatch, eventually, free_port
from tests.support.suites import write_project
from tests.support.wheels import FAULT

pytestmark = pytest.mark.torch

DATES = (20260101, 20260102, 20260103)
FIRST, FAULTY, MENDED = (f"2.14.0.dev{date}" for date in DATES)
SINH = "import torch\ntorch.compile(torch.sinh)(torch.linspace(-1, 1, 32))\n"
TANH = SINH.replace("sinh", "tanh")
MODEL = """import torch

def model(x):
    y = x.abs()
    return y.sinh() + 1

torch.compile(model)(torch.linspace(-1, 1, 32))
"""
CONFIG = """
data = "data"
catalog = ["bugs"]

[[channel]]
name = "nightly-cpu"
index = "{index}"
backfill = 2

[[suite]]
name = "tiny"
project = "tiny"
backfill = 2
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory, torch_wheel):
    folder = tmp_path_factory.mktemp("paths")
    (folder / "bugs").mkdir()
    (folder / "bugs" / "sinh.py").write_text(SINH)
    write_project(folder / "tiny")
    config = folder / "config.toml"

    def run(*arguments, status=0):
        done = compilewatch(*arguments, "--config", config)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    with NightlyIndex(torch_wheel, folder, fault=DATES[:2]) as index:
        for date in DATES:
            index.publish(date)
        config.write_text(CONFIG.format(index=index.url))
        yield SimpleNamespace(config=config, run=run)


@pytest.fixture(scope="module")
def get(home):
    """Read the API with a token, after a sweep of the last two nightlies."""
    home.run("sweep")
    bearer, port = {"Authorization": f"Bearer {home.run('token', 'create', 'bot').strip()}"}, free_port()
    with (
        subprocess.Popen([*COMMAND, "serve", "--config", home.config, "--port", str(port)]) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=bearer, timeout=60) as client,
    ):
        try:
            eventually(lambda: server.poll() is not None or client.get("/healthz").is_success)
            yield lambda path, **query: client.get(f"/api/v1/{path}", params=query).raise_for_status().json()
        finally:
            server.terminate()


def verdicts(get, bug):
    return [(each["build"], each["verdict"]) for each in get(f"bugs/{bug}/history")["items"]]


def changes(get, bug):
    items = get("changes", bug=bug)["items"]
    return [(each["type"], each["before"], each["after"], each["state"]) for each in items]


def test_a_bug_that_fails_on_one_nightly_and_passes_on_the_next_is_fixed(get):
    assert verdicts(get, "sinh") == [(FAULTY, "fail"), (MENDED, "pass")]
    assert get("bugs/sinh")["status"] == {"nightly-cpu": "fixed"}
    assert changes(get, "sinh") == [("fixed", FAULTY, MENDED, "final")]
    status = get("bugs/sinh/status", torch=MENDED)
    assert (status["verdict"], status["confirmed"], status["fallback"]) == ("pass", True, False)


def test_a_suite_is_built_and_only_its_test_that_meets_the_fault_changes(get):
    suite = get("suites/tiny")
    assert suite["counts"] == {"passing": 2}
    bugs = {each["test"]: each["bug"] for each in suite["tests"]}
    sinh, tanh = (bugs[f"tests/test_layers.py::test_layer[{name}]"] for name in ("sinh", "tanh"))
    assert verdicts(get, sinh) == [(FAULTY, "fail"), (MENDED, "pass")]
    assert verdicts(get, tanh) == [(FAULTY, "pass"), (MENDED, "pass")]
    assert (changes(get, sinh), changes(get, tanh)) == ([("fixed", FAULTY, MENDED, "final")], [])


def test_bisect_narrows_a_fix_to_two_neighbouring_nightlies(home):
    found = json.loads(home.run("bisect", "sinh", "--bad", FIRST, "--good", MENDED, "--json"))
    assert (found["type"], found["before"], found["after"]) == ("fixed", FAULTY, MENDED)
    assert (found["bug"], found["fallback"]) == ("sinh", False)


def test_try_says_what_a_patch_fixes_and_what_it_breaks(home, torch_wheel, tmp_path):
    sound = shipped(torch_wheel, LOWERING)
    (tmp_path / "a.patch").write_text(diff(LOWERING, sound + FAULT, sound + FAULT.replace("sinh", "tanh")))
    (tmp_path / "tanh.py").write_text(TANH)
    options = ["--bug", "sinh", "--bug", tmp_path / "tanh.py", "--torch", FAULTY, "--json"]
    found = json.loads(home.run("try", tmp_path / "a.patch", *options, status=1))
    assert (found["fixed"], found["broken"]) == (["sinh"], ["tanh"])
    assert (found["falls_back"], found["changed"], found["unchanged"], found["not_run"]) == ([], [], 0, 0)


def test_explain_reduces_a_model_to_its_wrong_operator_and_names_the_lowering(home, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    options = ["--torch", FAULTY, "--budget", 3000, "--out", tmp_path / "out", "--json"]
    found = json.loads(home.run("explain", tmp_path / "model.py", *options))
    assert (found["kind"], found["reduced"], found["operators"]) == ("wrong", True, ["sinh"])
    culprit = found["culprit"]
    assert (culprit["layer"], culprit["stage"], culprit["name"]) == (
        "inductor",
        "lowerings",
        "aten.sinh.default",
    )
    assert found["source"]["line"] == 5
    assert (tmp_path / "out" / "repro.py").read_text() == found["repro"]


def test_vary_finds_that_a_sibling_of_a_passing_scripts_operator_meets_the_fault(home, tmp_path):
    (tmp_path / "cosh.py").write_text(SINH.replace("sinh", "cosh"))
    options = ["--torch", FAULTY, "--count", 2, "--budget", 3000, "--out", tmp_path / "out", "--json"]
    found = json.loads(home.run("vary", tmp_path / "cosh.py", *options, status=1))
    assert (found["verdict"], len(found["variants"])) == ("pass", 2)
    failing = [(each["change"], each["kind"]) for each in found["variants"] if each["verdict"] != "pass"]
    assert failing == [("the whole script with sinh in place of cosh", "wrong")]
    written = sorted(path.read_text() for path in (tmp_path / "out").iterdir())
    assert written == sorted(each["script"] for each in found["variants"])
