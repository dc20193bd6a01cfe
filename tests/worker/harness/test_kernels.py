"""When a compiled kernel is reused. A run that reused one has no compile time."""

import contextlib

import pytest

from compilewatch_common.overlays import pack
from compilewatch_common.settings import load_settings
from compilewatch_common.targets import CommitOverlay
from compilewatch_worker.running.worker import Setup, Worker
from tests.support.patches import LOWERING, shipped
from tests.support.wheels import FAULT

pytestmark = pytest.mark.torch

SCRIPT = "import torch\ntorch.compile(lambda x: x.sinh().sum())(torch.linspace(-1, 2, 77))\n"
HEADER = "torch/include/torch/csrc/inductor/cpp_prefix.h"


def test_only_the_same_revision_reuses_and_only_when_asked_to(judge, judge_all, task):
    assert judge(SCRIPT, timed=True).timings.compile
    others = [task(f"{SCRIPT}# another\n", reuses_kernels=True), task(SCRIPT), task(SCRIPT, timed=True)]
    found = judge_all([task(SCRIPT, reuses_kernels=True), *others])
    assert [(each.verdict, each.timings.compile is None) for each in found] == [("pass", True)] + [
        ("pass", False)
    ] * 3


def test_a_command_may_be_given_by_keyword_as_older_builds_do(judge):
    script = f"{SCRIPT}import subprocess\nsubprocess.check_output(args=['true'])\n"
    assert judge(script, reuses_kernels=True).verdict == "pass"


@pytest.mark.scenario
@pytest.mark.parametrize(
    ("path", "code", "expected"),
    [
        ("torch/_dynamo/utils.py", "\n# Another night.\n", ("pass", True)),
        (LOWERING, FAULT, ("fail", False)),
        (HEADER, "\n#define sinh cosh\n", ("fail", False)),
    ],
    ids=["python alone", "lowering", "header"],
)
def test_another_build_reuses_a_kernel_only_if_nothing_in_it_has_changed(
    judge, task, lab, build, torch_wheel, path, code, expected
):
    judge(SCRIPT, timed=True)
    overlay = CommitOverlay(sha="next", files={path: pack((shipped(torch_wheel, path) + code).encode())})
    with contextlib.closing(Worker(load_settings(lab))) as worker:
        [(_, found)] = worker.attempt_all(
            Setup(build, "cpu", overlay), [task(SCRIPT, reuses_kernels=True)], print
        )
    assert (found.verdict, found.timings.compile is None) == expected, found.log
