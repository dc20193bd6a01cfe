import re

import pytest

from compilewatch_common.bugs import load_bug
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.signatures import Failure, is_reported
from compilewatch_common.tasks import Judge
from tests.worker.harness import faulty, healthy

pytestmark = pytest.mark.torch

PLANTED = faulty.FAULTY | faulty.HOSTILE


@pytest.fixture(scope="module")
def outcomes(judge_all, task):
    """Judged in one batch, so that every core works and the hostile scripts have neighbours."""
    tasks = {name: task(healthy.PREAMBLE + script) for name, script in healthy.HEALTHY.items()}
    for name, (script, *_) in PLANTED.items():
        tasks[name] = task(faulty.PREAMBLE + script, {"timeout": 5} if "endless_loop" in name else {})
    return dict(zip(tasks, judge_all(list(tasks.values())), strict=True))


@pytest.mark.parametrize("name", healthy.HEALTHY)
def test_a_healthy_program_passes(outcomes, name):
    assert outcomes[name].verdict == "pass", outcomes[name].log


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_gets_its_verdict(outcomes, name):
    _, verdict, kind, words = PLANTED[name]
    outcome = outcomes[name]
    assert (outcome.verdict, outcome.kind) == (verdict, kind), outcome.log
    assert words in f"{outcome.signature} {outcome.reason}"


def test_logs_are_cut_between_lines_and_name_no_folder_of_this_machine(outcomes, lab):
    assert re.search(r"\nx{999}\n\[[\d,]+ bytes left out]\nx{999}\n", outcomes["endless_output"].log)
    assert len(outcomes["endless_output"].log) < 100_000
    assert "torch/_dynamo" in outcomes["caught"].log
    assert str(lab.parent) not in outcomes["caught"].log


@pytest.mark.parametrize(
    ("name", "layer"), [("pt194323", "dynamo"), ("pt139789", "aotautograd"), ("pt195451", "inductor")]
)
def test_a_real_bug_fails_as_reported_without_its_checks_and_in_its_layer(judge, name, layer):
    bug = load_bug(BUNDLED_CATALOG / f"{name}.py")
    unchecked = "\n".join(line for line in bug.code.split("\n") if not line.endswith("# check"))
    outcome = judge(unchecked, finds_layer=True)
    assert is_reported(Failure(outcome.kind, outcome.signature), bug.meta)
    assert outcome.layer == layer


def test_a_fork_and_a_fresh_interpreter_agree(judge_all):
    bugs = [load_bug(BUNDLED_CATALOG / f"{name}.py") for name in ("pt197086", "pt185517")]
    found = judge_all([Judge(bug=bug, fresh=fresh) for fresh in (False, True) for bug in bugs])
    signatures = ["SIGSEGV", "gradient of args[0].grad in the backward of call 1"]
    assert [outcome.signature for outcome in found] == signatures * 2
    assert [outcome.fresh for outcome in found] == [False, False, True, True]


def test_strides_and_tolerances_count_where_the_bug_asks(judge):
    transposed = faulty.PREAMBLE + "each(lambda t: t.t().contiguous().t())(lambda x: x * 2)(x.view(2, 4))"
    assert judge(transposed).verdict == "pass"
    assert judge(transposed, {"compare_strides": True}).signature == "strides of output in call 1"
    nudged = faulty.PREAMBLE + "each(lambda t: t * (1 + 1e-5))(lambda x: x * 2)(x)"
    assert [judge(nudged, meta).verdict for meta in ({}, {"rtol": 0, "atol": 0})] == ["pass", "fail"]


def test_a_missing_error_bug_passes_only_on_the_exception_that_it_is_about(judge):
    script = "import torch\ntorch.compile(lambda x: x @ x[1:], backend='eager')(torch.ones(3))"
    about = "RuntimeError: inconsistent tensor size, expected tensor [3] and src [2] to have the same number"
    verdicts = [
        judge(script, {"reported_kind": "missing_error", "reported_error": error}).verdict
        for error in (about, "ValueError: beta must not be negative")
    ]
    assert verdicts == ["pass", "skip"]


def test_graphs_and_breaks_are_counted_as_torch_alone_counts_them(judge):
    script = """
import torch
@torch.compile(backend="eager")
def inner(x):
    x = x.sin()
    print("a break")
    return x.cos()
torch.compile(lambda x: inner(x + 1) * 2, backend="eager")(torch.ones(2))
"""
    outcome = judge(script)
    assert (outcome.verdict, outcome.graphs, outcome.graph_breaks) == ("pass", 4, 2)
    assert judge("import torch\ntorch.compile(lambda x: x)(torch.ones(2))").graphs == 0


def test_timings_are_taken_after_the_verdict(judge):
    script = "import torch\nx = torch.ones(4)\ntorch.compile(lambda x: x.mul_(2), backend='eager')(x)\n"
    outcome = judge(script + "assert x[0] == 2", timed=True)
    assert outcome.verdict == "pass"
    unmeasured = {name for name, value in outcome.timings if value is None}
    assert unmeasured == {"compile_ratio", "slowdown"}  # Only a budget asks for these.
    assert judge(script).timings.compiled is None


def test_no_compiled_kernel_reaches_the_next_run(judge):
    script = """
import os, pathlib, torch
assert not list(pathlib.Path(os.environ["TMPDIR"]).rglob("*.so"))
torch.compile(lambda x: x * 0.7)(torch.ones(64))
print("kernels:", len(list(pathlib.Path(os.environ["TMPDIR"]).rglob("*.so"))))
"""
    assert ["kernels: 1" in judge(script).log for _ in range(2)] == [True, True]


def test_variables_are_set_before_torch_reads_them(judge_all, task):
    check = "import torch\nassert torch.get_num_threads() == 2\n"
    check += "torch.compile(torch.neg, backend='eager')(torch.ones(1))"
    own = "import os\nos.environ['OMP_NUM_THREADS'] = '2'\n"
    found = judge_all([task(check, {"env": {"OMP_NUM_THREADS": "2"}}), task(own + check)])
    assert [(outcome.verdict, outcome.fresh) for outcome in found] == [("pass", True)] * 2


def test_extra_packages_get_a_layer_and_never_replace_torch(judge):
    script = (
        "import cw_extra, torch\ntorch.compile(lambda x: x * cw_extra.FACTOR, backend='eager')(torch.ones(1))"
    )
    assert judge(script, {"dependencies": ["cw_extra"]}).verdict == "pass"
    assert "No module named 'cw_extra'" in judge(script).reason
    picky = judge(script, {"dependencies": ["cw_picky"]})
    assert (picky.verdict, picky.reason) == ("skip", "no wheels of cw_picky go with this build")


def test_the_copies_inside_setuptools_do_not_count_as_installed(judge):
    packages = judge(
        "import torch\ntorch.compile(torch.neg, backend='eager')(torch.ones(1))"
    ).environment.packages
    assert {"setuptools", "packaging", "platformdirs", "wheel"}.intersection(packages) == {"setuptools"}
