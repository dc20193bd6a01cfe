"""Each main feature once, on real torch, through only the commands, the API and the files that they write.

There are three nightlies. Inductor's `sinh` is wrong on all of them. Dynamo's `tanh` is wrong on the first
two, and mended on the third. Whatever takes many attempts uses that fault, which shows with no C++ compiled.

The tests share one data folder, so that each build is installed once, but none depends on another.
"""

import json
import subprocess
from types import SimpleNamespace

import httpx
import pytest

from tests.support.index import NightlyIndex
from tests.support.patches import diff, shipped
from tests.support.processes import COMMAND, compilewatch, eventually, free_port
from tests.support.suites import write_project

pytestmark = pytest.mark.torch

DATES = (20260101, 20260102, 20260103)
FIRST, FAULTY, MENDED = (f"2.14.0.dev{date}" for date in DATES)
DYNAMO = "torch/_dynamo/output_graph.py"
DYNAMO_FAULT = """
def _swapping(self, module, *arguments, sound=OutputGraph.call_user_compiler):
    for node in module.graph.nodes:
        if node.target is torch.tanh:
            node.target = torch.cos
    module.recompile()
    return sound(self, module, *arguments)
OutputGraph.call_user_compiler = _swapping
"""
TANH = 'import torch\ntorch.compile(lambda x: torch.tanh(x), backend="eager")(torch.linspace(-1, 1, 32))\n'
COSH = "import torch\ntorch.compile(torch.cosh)(torch.linspace(-1, 1, 32))\n"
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
backfill = 1
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory, torch_wheel):
    folder = tmp_path_factory.mktemp("paths")
    (folder / "bugs").mkdir()
    (folder / "bugs" / "tanh.py").write_text(TANH)
    write_project(folder / "tiny")
    config = folder / "config.toml"

    def run(*arguments, status=0):
        done = compilewatch(*arguments, "--config", config)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    with NightlyIndex(torch_wheel, folder, fault=(DATES[0], DATES[2])) as index:
        for date in DATES:
            index.publish(date, appended={DYNAMO: DYNAMO_FAULT} if date < DATES[2] else None)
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


def test_a_bug_that_fails_on_one_nightly_and_passes_on_the_next_is_fixed(get):
    assert verdicts(get, "tanh") == [(FAULTY, "fail"), (MENDED, "pass")]
    assert get("bugs/tanh")["status"] == {"nightly-cpu": "fixed"}
    changes = [
        (each["type"], each["before"], each["after"], each["state"]) for each in get("changes")["items"]
    ]
    assert changes == [("fixed", FAULTY, MENDED, "final")]
    status = get("bugs/tanh/status", torch=MENDED)
    assert (status["verdict"], status["confirmed"], status["fallback"]) == ("pass", True, False)


def test_a_suite_is_built_and_only_its_test_that_meets_the_fault_fails(get):
    suite = get("suites/tiny")
    assert (suite["counts"], suite["problems"]) == ({"passing": 1, "failing": 1}, [])
    assert {each["test"]: (each["state"], verdicts(get, each["bug"])) for each in suite["tests"]} == {
        "tests/test_layers.py::test_layer[sinh]": ("failing", [(MENDED, "fail")]),
        "tests/test_layers.py::test_layer[tanh]": ("passing", [(MENDED, "pass")]),
    }


def test_bisect_narrows_a_fix_to_two_neighbouring_nightlies(home):
    found = json.loads(home.run("bisect", "tanh", "--bad", FIRST, "--good", MENDED, "--json"))
    assert (found["type"], found["before"], found["after"]) == ("fixed", FAULTY, MENDED)
    assert (found["bug"], found["conclusion"], found["fallback"]) == ("tanh", "adjacent", False)


def test_try_says_what_a_patch_fixes_and_what_it_breaks(home, torch_wheel, tmp_path):
    faulty = shipped(torch_wheel, DYNAMO) + DYNAMO_FAULT
    (tmp_path / "a.patch").write_text(diff(DYNAMO, faulty, faulty.replace("is torch.tanh", "is torch.atan")))
    (tmp_path / "atan.py").write_text(TANH.replace("tanh", "atan"))
    options = ["--bug", "tanh", "--bug", tmp_path / "atan.py", "--torch", FAULTY, "--json"]
    found = json.loads(home.run("try", tmp_path / "a.patch", *options, status=1))
    assert (found["fixed"], found["broken"]) == (["tanh"], ["atan"])
    assert (found["falls_back"], found["changed"], found["unchanged"], found["not_run"]) == ([], [], 0, 0)


def test_explain_reduces_a_model_to_its_wrong_operator_and_names_the_lowering(home, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    options = ["--torch", MENDED, "--budget", 3000, "--out", tmp_path / "out", "--json"]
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
    (tmp_path / "cosh.py").write_text(COSH)
    options = ["--torch", MENDED, "--count", 2, "--budget", 3000, "--out", tmp_path / "out", "--json"]
    found = json.loads(home.run("vary", tmp_path / "cosh.py", *options, status=1))
    assert (found["verdict"], len(found["variants"])) == ("pass", 2)
    failing = [(each["change"], each["kind"]) for each in found["variants"] if each["verdict"] != "pass"]
    assert failing == [("the whole script with sinh in place of cosh", "wrong")]
    written = [path.read_text() for path in (tmp_path / "out").iterdir()]
    assert sorted(text.replace('# parent = "cosh"\n', "") for text in written) == sorted(
        each["script"] for each in found["variants"]
    )
