"""What a timed attempt counts on real torch, and that counting changes no verdict."""

import pytest

pytestmark = pytest.mark.torch

DYNAMIC = "import torch\ntorch.compile(lambda x: (x.cosh() * 3).sum(0), dynamic=True)(torch.ones(9, 21))\n"
FORWARD = "import torch\ny = torch.compile(lambda x: x.tanh().sum())(torch.ones(21, requires_grad=True))\n"
EXPORT = "import torch\ntorch.export.export(torch.nn.Linear(3, 2), (torch.ones(4, 3),), strict=False)\n"
EAGER = "torch.compile(torch.sin, backend='eager')(torch.ones(3))"


def test_the_count_is_the_same_whether_or_not_a_kernel_is_reused(judge):
    built, reused = (judge(DYNAMIC, timed=True, reuses_kernels=True).timings for _ in range(2))
    assert (built.compile > 0, reused.compile) == (True, None)
    assert reused.compile_work == pytest.approx(built.compile_work, rel=0.002)
    assert built.compile_work == built.dynamo_work + built.aotautograd_work + built.inductor_work
    assert (built.kernels, reused.kernels, built.code_bytes) == (1, 1, reused.code_bytes)
    assert built.code_bytes > 1000
    assert built.call_ratio > 0 < built.call_ratio_spread


def test_each_layer_is_charged_with_its_own_work(judge_all, task):
    scripts = [f"import torch\n{EAGER}", DYNAMIC.replace("dynamic=True", "backend='aot_eager'"), EXPORT]
    found = [each.timings for each in judge_all([task(script, timed=True) for script in scripts])]
    layers = ("dynamo", "aotautograd", "inductor", "export")
    assert [{name for name in layers if getattr(each, f"{name}_work")} for each in found] == [
        {"dynamo"},
        {"dynamo", "aotautograd"},
        {"export"},
    ]


def test_a_backward_that_is_compiled_later_counts_too(judge_all, task):
    alone, both = judge_all([task(FORWARD + more, timed=True) for more in ("", "y.backward()\n")])
    assert both.timings.inductor_work > 1.3 * alone.timings.inductor_work
    assert both.timings.kernels > alone.timings.kernels


@pytest.mark.parametrize(
    "script",
    [
        f"import torch, threading\nthreading.Thread(target=lambda: {EAGER}).start()",
        f"import torch, sys\nsys.setprofile(own := lambda *_: None)\n{EAGER}\nassert sys.getprofile() is own",
    ],
    ids=["threads", "its own profiler"],
)
def test_what_cannot_be_counted_exactly_has_no_count(judge, script):
    outcome = judge(script, timed=True)
    assert (outcome.verdict, outcome.timings.compile_work) == ("pass", None), outcome.log


SLOW_WHEN_COUNTED = """import sys, threading, torch
def backend(graph, inputs):
    threading.Event().wait({} if sys.getprofile() else 0)
    return graph
"""


def test_a_script_that_times_its_compile_is_judged_without_the_count(judge):
    timing = "import time\nstart = time.time()\ntorch.compile(torch.sin, backend=backend)(torch.ones(3))\n"
    script = SLOW_WHEN_COUNTED.format("print('counted') or 0") + timing
    outcome = judge(script, timed=True)
    assert (outcome.verdict, "counted" in outcome.log, outcome.timings.compile_work > 0) == (
        "pass",
        False,
        True,
    )


def test_a_time_limit_that_only_counting_exceeds_is_no_failure(judge):
    script = SLOW_WHEN_COUNTED.format(99) + "torch.compile(torch.sin, backend=backend)(torch.ones(3))\n"
    outcome = judge(script, {"timeout": 3}, timed=True)
    assert (outcome.verdict, outcome.timings.compile_work) == ("pass", None)


@pytest.mark.scenario
def test_a_compile_that_is_over_its_budget_is_not_run_again_to_be_counted(judge_all, task):
    tasks = [task(DYNAMIC, {"max_compile_ratio": budget}, timed=True) for budget in (0.01, 100)]
    found = [(each.kind, bool(each.timings.compile_work)) for each in judge_all(tasks)]
    assert found == [("slow_compile", False), (None, True)]
