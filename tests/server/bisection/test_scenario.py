"""Two real nightlies, with 64 commits over the real wheel's Python files between them."""

import contextlib
import json
import shutil
import zipfile

import pytest

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.overlays import pack
from compilewatch_common.settings import load_settings
from compilewatch_common.targets import CommitOverlay
from compilewatch_common.tasks import Judge
from compilewatch_server.work.discovery import discover
from compilewatch_worker.running.worker import Setup, Worker
from tests.support import wheels
from tests.support.processes import compilewatch
from tests.support.repository import Repository

pytestmark = [pytest.mark.torch, pytest.mark.scenario]

GOOD, BAD = "2.14.0.dev20260101", "2.14.0.dev20260102"
PLANTED, NATIVE, BROKEN = 43, 20, (32, 33)
LOWERING, GRAPH = "torch/_inductor/lowering.py", "torch/_inductor/graph.py"
EDITED = (LOWERING, "torch/_dynamo/utils.py", "torch/_functorch/config.py", "torch/fx/node.py")
PREFIX = "torch/include/torch/csrc/inductor/cpp_prefix.h"


def script(function):
    return f"import torch\ntorch.compile(torch.{function})(torch.linspace(-1, 1, 32))\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory, torch_wheel):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "wheels").mkdir()
    with zipfile.ZipFile(torch_wheel) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist() if name.endswith(".py")}
    del files["torch/version.py"]
    with Repository(folder / "pytorch.git") as repository:
        shas = [repository.commit("Start", files)]
        wheels.repack(torch_wheel, f"{GOOD}+cpu", folder / "wheels", git_version=repository.nightly(20260101))
        for number in range(1, 65):
            path = LOWERING if number == PLANTED else EDITED[number % len(EDITED)]
            files[path] += wheels.FAULT.encode() if number == PLANTED else b"\n_CHANGE = %d\n" % number
            changes = {path: files[path]}
            if number == NATIVE:
                changes = {"aten/src/ATen/native/cpu/UnaryOpsKernel.cpp": "// tan\n"}
            elif number in BROKEN:
                changes["torch/types.py"] = files["torch/types.py"] + b"\nimport half_landed\n"
            elif number == BROKEN[-1] + 1:
                changes["torch/types.py"] = files["torch/types.py"]
            shas.append(repository.commit(f"Change {number}", changes))
        # No C++ can be built here. This fault is in the wheel and in no commit's Python, as a native one is.
        files[GRAPH] += b"\nlowerings[aten.tan.default] = lowerings[aten.sin.default]\n"
        wheels.repack(
            torch_wheel, f"{BAD}+cpu", folder / "wheels", False, repository.nightly(20260102), files
        )
    (folder / "lab.toml").write_text('data = "data"\n[[channel]]\nname = "nightly"\nindex = "wheels"\n')
    yield folder, shas
    shutil.rmtree(folder)


def bisect(folder, function):
    (folder / f"{function}.py").write_text(script(function))
    options = f"--good {GOOD} --bad {BAD} --clone pytorch.git --config lab.toml --json".split()
    done = compilewatch("bisect", f"{function}.py", *options, cwd=folder)
    print(done.stderr, done.stdout)
    assert done.returncode == 0
    assert not list(folder.glob("data/builds/*/views/*/venv"))
    return json.loads(done.stdout)


def test_the_planted_commit_is_named(lab):
    folder, shas = lab
    answer = bisect(folder, "sinh")
    assert (answer["type"], answer["conclusion"], answer["commit"]) == ("regressed", "commit", shas[PLANTED])
    assert answer["compare_url"].endswith(f"{shas[0]}...{shas[64]}")


def test_a_native_cause_is_reported_as_such(lab):
    folder, shas = lab
    answer = bisect(folder, "tan")
    assert (answer["conclusion"], answer["commit"]) == ("native", None)
    assert [commit["sha"] for commit in answer["commits"]] == [shas[NATIVE]]


def test_a_commits_header_takes_effect_and_does_not_reach_the_next_commit(lab, torch_wheel):
    settings = load_settings(lab[0] / "lab.toml")
    build = discover(settings.channel[0], None)[-1].spec
    with zipfile.ZipFile(torch_wheel) as wheel:
        header = wheel.read(PREFIX)
    tasks = [Judge(bug=Bug(id="script", script=script("atan"), meta=Metadata()))]
    with contextlib.closing(Worker(settings)) as worker:
        for addition, verdict in ((b"\n#define atan sin\n", "fail"), (b"", "pass")):
            overlay = CommitOverlay(sha="0" * 40, files={PREFIX: pack(header + addition)})
            [(_, outcome)] = worker.attempt_all(Setup(build, "cpu", overlay), tasks, print)
            assert outcome.verdict == verdict, outcome.log
        # With no GPU, the harness is made to believe in one whose work ends only when it is waited for.
        tasks = [
            Judge(bug=Bug(id="script", script=f"{PRETENDED_DEVICE}{rest}\n", meta=Metadata()), timed=True)
            for rest in ("work(torch.ones(2))", "ASSERTS = True\nwork(torch.ones(2))")
        ]
        outcomes = {
            task.bug.script: o for task, o in worker.attempt_all(Setup(build, "cpu", overlay), tasks, print)
        }
    slow, asserting = (outcomes[task.bug.script] for task in tasks)
    assert slow.timings.compiled >= 0.02, slow.log
    assert (asserting.verdict, "device-side assert" in asserting.reason) == ("fail", True), asserting.log


PRETENDED_DEVICE = """
import sys, time, types, torch
ASSERTS, launched = False, []

def synchronize():
    if launched and launched.pop():
        time.sleep(0.02)
        if ASSERTS:
            raise RuntimeError("CUDA error: device-side assert triggered")

def backend(graph, inputs):
    return lambda *values: launched.append(True) or graph(*values)

class Torch:
    cuda = types.SimpleNamespace(is_initialized=lambda: True, synchronize=synchronize)

    def __getattr__(self, name):
        return getattr(torch, name)

sys.modules["compilewatch_harness.snapshot"].torch = Torch()
work = torch.compile(lambda x: x + 1, backend=backend)
"""
