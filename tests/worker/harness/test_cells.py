"""Passes on a patched torch, which follow each other in one sandbox. Every target is the test's own."""

import contextlib
import os

import pytest

from compilewatch_common.settings import load_settings
from compilewatch_common.targets import PatchOverlay
from compilewatch_worker.running.worker import Setup, Worker
from tests.support.kernel import needs_namespaces
from tests.support.patches import LOWERING, appending
from tests.support.processes import eventually, mentioning

pytestmark = [pytest.mark.torch, needs_namespaces]

CALL = "import os, torch\ntorch.compile(torch.sin, backend='eager')(torch.ones(3))\n"
PATCH = "\nimport os as _os\nWARM_FOLDER = _os.getcwd()\n"


@pytest.fixture(scope="module")
def patched(lab, build, task, judge, torch_wheel):
    """Judges a script on a worker with one job, so that each pass follows the last in the same cell."""
    judge("")
    setup = Setup(build, "cpu", PatchOverlay(text=appending(torch_wheel, LOWERING, PATCH)))
    with contextlib.closing(Worker(load_settings(lab, jobs=1))) as worker:

        def run(*arguments, **options):
            [(_, outcome)] = worker.attempt_all(setup, [task(*arguments, **options)], print)
            return outcome

        yield run


def test_a_pass_is_a_fork_that_counts_what_an_unpatched_one_does(patched, judge):
    script = "import torch\ntorch.compile(lambda x: x.erf().sum(0))(torch.ones(5, 19))\n"
    without = judge(script, timed=True)
    outcome = patched(script, timed=True, reuses_kernels=True)
    assert (outcome.verdict, outcome.fresh, outcome.timings.compile) == ("pass", False, None)
    assert outcome.timings.compile_work == pytest.approx(without.timings.compile_work, rel=0.003)
    assert patched(script, fresh=True).verdict == "pass"


def test_a_run_leaves_nothing_for_the_next(patched):
    places = ["left", "/tmp/left-too", "/dev/shm/left-also"]
    leave = f"torch.left = 1\nfor path in {places}:\n    open(path, 'w').close()\n"
    look = f"print('found', hasattr(torch, 'left'), any(map(os.path.exists, {places})))\n"
    assert "found True True" in patched(CALL + leave + look).log
    assert "found False False" in patched(CALL + look).log


@pytest.mark.parametrize(
    "statement",
    [
        "open(torch._inductor.lowering.WARM_FOLDER + '/planted', 'w')",
        "open('../given/planted', 'w')",
        "open(f'/proc/{os.getppid()}/mem', 'r+b')",
        "open(f'/proc/{os.getppid()}/fd/0')",
        "os.sched_setaffinity(os.getppid(), [0])",
    ],
)
def test_a_run_cannot_change_the_warm_process(patched, statement):
    outcome = patched(f"{CALL}try:\n    {statement}\nexcept PermissionError:\n    print('refused')\n")
    assert (outcome.verdict, outcome.log.split()[-1]) == ("pass", "refused")


def test_a_port_is_free_again_for_the_next_pass(patched):
    serve = """import socket
with socket.socket() as server:
    server.bind(("127.0.0.1", 29500))
    server.listen()
    with socket.create_connection(server.getsockname()):
        server.accept()[0].close()
"""
    outcome = patched(CALL + serve)
    assert outcome.verdict == "pass", outcome.log


def test_a_run_can_share_memory_with_its_children(patched):
    outcome = patched(CALL + "list(torch.utils.data.DataLoader([torch.ones(2)] * 2, num_workers=1))\n")
    assert outcome.verdict == "pass", outcome.log


def only_when_compiled(statement):
    return f"import os, torch\ntorch.compile(torch.sin, backend=lambda *_: {statement})(torch.ones(3))\n"


def test_a_crash_is_seen_as_anywhere_else(patched):
    outcome = patched(only_when_compiled("os.abort()"))
    assert (outcome.kind, outcome.signature) == ("crash", "SIGABRT")


@pytest.mark.scenario
def test_a_hang_or_a_daemon_costs_its_cell_and_no_later_verdict(patched):
    assert patched(only_when_compiled("os.read(os.pipe()[0], 1)"), {"timeout": 2}).kind == "timeout"
    name = f"cw-cell-daemon-{os.getpid()}"
    start = f"import subprocess\nsubprocess.Popen([{name!r}, '999'], executable='/bin/sleep')\n"
    assert patched(CALL + start).verdict == "pass"
    assert eventually(lambda: not mentioning(name))
    assert patched(CALL).verdict == "pass"
