"""`try` and checks on real torch, with a patch that fixes one bug and breaks another."""

import json
import os
import select
import socket
import subprocess

import httpx
import pytest

from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_server.store import tokens
from tests.server.work.rig import Rig
from tests.support.github import FakeGitHub
from tests.support.kernel import without_landlock
from tests.support.patches import LOWERING, appending, shipped
from tests.support.processes import compilewatch, eventually
from tests.support.services import Redis
from tests.support.wheels import FAULT

pytestmark = [pytest.mark.torch, pytest.mark.scenario]

DECOMPOSITIONS = "torch/_inductor/decomposition.py"
FIX = """
def _checked(x, target, reduction=1, beta=1.0, _sound=decompositions[aten.smooth_l1_loss.default]):
    torch._check(beta >= 0, lambda: "smooth_l1_loss does not support negative values for beta.")
    return _sound(x, target, reduction, beta)
decompositions[aten.smooth_l1_loss.default] = _checked
"""
BUGS = {
    "beta": (BUNDLED_CATALOG / "pt194501.py").read_text(),
    "sinh": "import torch\ntorch.compile(torch.sinh)(torch.linspace(-1, 1, 32))\n",
}
EXPECTED = {
    "fixed": ["beta"],
    "broken": ["sinh"],
    "falls_back": [],
    "changed": [],
    "unchanged": 0,
    "not_run": 0,
}


@pytest.fixture
def patch(torch_wheel):
    return appending(torch_wheel, DECOMPOSITIONS, FIX) + appending(torch_wheel, LOWERING, FAULT)


@pytest.fixture
def trying(lab, judge, tmp_path):
    judge("")
    (tmp_path / "bugs").mkdir()
    for name, script in BUGS.items():
        (tmp_path / "bugs" / f"{name}.py").write_text(script)

    def run(*arguments, variables=None, **options):
        own = {"COMPILEWATCH_CATALOG": json.dumps([str(tmp_path / "bugs")])} | (variables or {})
        return compilewatch("try", *arguments, "--config", lab, env=os.environ | own, **options)

    return run


def lists(answer):
    return {name: answer[name] for name in EXPECTED}


def test_from_a_file_on_the_users_own_torch_which_stays_as_it_is_and_keeps_to_itself(
    trying, patch, lab, torch_wheel, tmp_path
):
    python = next((lab.parent / "data" / "builds").glob("*/venv/bin/python"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        prying = f"""
import contextlib as _c, socket as _s
with _c.suppress(OSError):
    open({str(tmp_path / "outside")!r}, "w").close()
with _c.suppress(OSError):
    _s.create_connection({server.getsockname()}, 1)
"""
        (tmp_path / "a.patch").write_text(patch + appending(torch_wheel, "torch/version.py", prying))
        kernels = sorted((lab.parent / "data").glob("kernels/*/*"))
        done = trying(tmp_path / "a.patch", "--python", python, "--json")
        assert (done.returncode, lists(json.loads(done.stdout))) == (1, EXPECTED), done.stderr
        assert (select.select([server], [], [], 0)[0], (tmp_path / "outside").exists()) == ([], False)
    assert next(python.parents[1].glob(f"lib/*/site-packages/{LOWERING}")).read_text() == shipped(
        torch_wheel, LOWERING
    )
    # Each bug's first attempt without the patch may have added its one kernel.
    assert len(set((lab.parent / "data").glob("kernels/*/*")) - set(kernels)) <= len(BUGS)


def test_it_says_what_a_patch_does_to_compile_work(trying, torch_wheel, tmp_path):
    busy = "\n_sinh = lowerings[aten.sinh.default]\n"
    busy += "lowerings[aten.sinh.default] = lambda x: [(lambda: 0)() for _ in range(9000)] and _sinh(x)\n"
    (tmp_path / "a.patch").write_text(appending(torch_wheel, LOWERING, busy))
    answer = json.loads(trying(tmp_path / "a.patch", "--torch", "2.13", "--json").stdout)
    work = answer["compile_work"]
    assert (answer["unchanged"], work["bugs"]) == (2, 2)
    assert [(each["bug"], each["layer"], each["ratio"] > 1.05) for each in work["moved"]] == [
        ("sinh", "inductor", True)
    ]


def test_from_a_working_tree(trying, torch_wheel, tmp_path):
    tree = tmp_path / "pytorch"
    (tree / LOWERING).parent.mkdir(parents=True)
    for path in (LOWERING, DECOMPOSITIONS):
        (tree / path).write_text(shipped(torch_wheel, path))
    for command in ("init -q", "add .", "-c user.name=Test -c user.email=test@example.org commit -qm Start"):
        subprocess.run(["git", "-C", tree, *command.split()], check=True)
    assert "does not differ from HEAD" in trying("--tree", tree, "--torch", "2.13").stderr
    (tree / "torch/_inductor/twist.py").write_text("from .lowering import aten, lowerings" + FAULT)
    (tree / LOWERING).write_text(shipped(torch_wheel, LOWERING) + "from . import twist\n")
    (tree / DECOMPOSITIONS).write_text(shipped(torch_wheel, DECOMPOSITIONS) + FIX)
    done = trying("--tree", tree, "--torch", "2.13")
    assert (done.returncode, "the patch fixes 1, breaks 1, 0 unchanged." in done.stdout) == (1, True), (
        done.stderr
    )


def test_from_a_pull_request_as_a_comment_and_never_without_the_sandbox(trying, patch):
    with FakeGitHub() as github:
        github.pulls = {7: patch, 8: patch.replace("\n ", "\n  ")}
        options = {"variables": {"COMPILEWATCH_GITHUB__API_URL": github.url}}
        done = trying("--pr", "7", "--torch", "2.13", "--markdown", **options)
        assert (done.returncode, "**fixes 1, breaks 1, 0 unchanged**" in done.stdout) == (1, True), (
            done.stderr
        )
        assert "**Fixed**\n\n- pytorch/pytorch#194501 " in done.stdout
        for number, cause in (("8", "does not match this build"), ("9", "no such pull request")):
            refused = trying("--pr", number, "--torch", "2.13", **options)
            assert (refused.returncode, cause in refused.stderr) == (125, True)
        options["variables"]["COMPILEWATCH_SANDBOX"] = "preferred"
        refused = trying("--pr", "7", "--torch", "2.13", preexec_fn=without_landlock, **options)
        assert (refused.returncode, "the sandbox cannot start here" in refused.stderr) == (125, True)


def test_through_the_fleet(patch, lab, judge, tmp_path):
    judge("")
    with (
        Redis(durable=False) as redis,
        Rig(tmp_path, lab.parent / "wheels", redis.url, is_real=True, lease=60) as rig,
    ):
        for name, script in BUGS.items():
            (rig.catalog / f"{name}.py").write_text(script)
        with rig.database.write() as session:
            bearer = {"Authorization": f"Bearer {tokens.create(session, 'bot')}"}
        rig.serve()
        rig.start("worker", DATA=lab.parent / "data", JOBS=2)
        eventually(lambda: httpx.get(f"{rig.site}/api/v1/builds").json()["items"])
        asked = httpx.post(
            f"{rig.site}/api/v1/checks", json={"torch": "latest", "patch": patch}, headers=bearer
        )
        address = rig.site + asked.headers["location"]
        eventually(lambda: httpx.get(address, params={"wait": 3}).json()["state"] == "done", 3000)
        assert lists(httpx.get(address).json()) == EXPECTED
