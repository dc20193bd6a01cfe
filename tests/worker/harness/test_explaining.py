"""`explain` and `vary` on real torch: on its own bugs, and on faults that are planted in it."""

import contextlib
import json
import signal
import subprocess

import pytest

from compilewatch_common import handouts
from compilewatch_common.bugs import Bug, Metadata, load_bug
from compilewatch_common.overlays import pack
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.settings import load_settings
from compilewatch_common.targets import CommitOverlay
from compilewatch_common.tasks import Explain, Judge, Vary
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.worker import Setup, Worker
from tests.support.patches import LOWERING, shipped
from tests.support.processes import COMMAND
from tests.support.wheels import FAULT
from tests.worker.harness.test_ways import PLANTED as IN_OTHER_WAYS

pytestmark = pytest.mark.torch

PLANTED = {
    LOWERING: FAULT
    + """
lowerings[aten.bitwise_xor.Tensor] = lowerings[aten.bitwise_or.Tensor]
lowerings[aten.erfc.default] = lambda x: os.abort()
""",
    "torch/_inductor/decomposition.py": """
decompositions[aten.softplus_backward.default] = lambda grad, x, beta, threshold: grad * x
""",
    "torch/export/_trace.py": IN_OTHER_WAYS["torch/export/_trace.py"],
}
MODEL = """import torch
from torch import nn

class Twist(nn.Module):
    def forward(self, x):
        return {twist}

class Block(nn.Module):
    def __init__(self, twist):
        super().__init__()
        self.norm, self.up, self.down, self.twist = nn.LayerNorm(16), nn.Linear(16, 24), nn.Linear(24, 16), twist

    def forward(self, x):
        hidden = self.up(self.norm(x)).relu()
        {between}
        return x + self.down(self.twist(hidden)) * x.mean(-1, keepdim=True).sigmoid()

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(30, 16), Block(nn.Identity()), Block(Twist()), nn.Linear(16, 5))
words = torch.randint(30, (2, 7))
{call}
"""
INFERENCE = "with torch.no_grad():\n    torch.compile(model)(words)"
# name: (twist, between, call), and the operator, stage and culprit that must be named.
CASES = {
    "backward only": (
        ("nn.functional.softplus(x - 1)", "", "torch.compile(model)(words).square().sum().backward()"),
        ("softplus", "decomposition", "aten.softplus_backward.default"),
    ),
    "behind graph breaks": (
        ("x.sinh()", "if hidden.sum() > 0: torch._dynamo.graph_break()", INFERENCE),
        ("sinh", "lowerings", "aten.sinh.default"),
    ),
    "integers": (
        ("x + ((x * 9).int() ^ torch.arange(24, dtype=torch.int32)) / 9", "", INFERENCE),
        ("bitwise_xor", "lowerings", "aten.bitwise_xor.Tensor"),
    ),
    "crash": (("x.erfc()", "", INFERENCE), ("erfc", "lowerings", "aten.erfc.default")),
    "export": (
        ("(x / 9).tan()", "", "torch.export.export(model, (words,)).module()(words)"),
        ("tan", "non-strict tracing", None),
    ),
}


@pytest.fixture
def vary(study_all):
    def run(script, count, **meta):
        return study_all(
            [Vary(bug=Bug(id="script", script=script, meta=Metadata(**meta)), count=count, seconds=3000)]
        )[0]

    return run


@pytest.fixture(scope="module")
def faulty(lab, build, torch_wheel):
    files = {path: pack(f"{shipped(torch_wheel, path)}\n{code}".encode()) for path, code in PLANTED.items()}
    overlay = CommitOverlay(sha="planted", files=files)
    with contextlib.closing(Worker(load_settings(lab))) as worker:
        yield lambda task: worker.study(Setup(build, "cpu", overlay), task, print, Follower(print))


@pytest.mark.scenario
@pytest.mark.parametrize("name", CASES)
def test_a_fault_in_a_model_comes_down_to_its_operator_module_and_culprit(name, faulty, judge_all):
    (twist, between, call), (operator, stage, culprit) = CASES[name]
    script = MODEL.format(twist=twist, between=between, call=call)
    found = faulty(Explain(bug=Bug(id="model", script=script), seconds=3000)).explanation
    print(found.repro, *handouts.facts(found), sep="\n")
    assert (found.operators, found.culprit.stage, found.culprit.name) == ([operator], stage, culprit)
    assert (found.source.line, found.source.module, found.files) == (6, "2.twist", {})
    assert found.as_bug().code.count("\n") <= 25
    assert judge_all([Judge(bug=found.as_bug())])[0].verdict == "pass"


def test_a_real_bug_is_reduced_blamed_and_worked_around(study_all):
    bug = load_bug(BUNDLED_CATALOG / "pt194501.py")
    found = study_all([Explain(bug=bug, seconds=3000)])[0]
    assert (found.operators, found.culprit.name) == (["smooth_l1_loss"], "aten.smooth_l1_loss.default")
    assert (found.reduced, found.checks_itself, "smooth_l1_loss" in found.workaround) == (True, True, True)


def test_the_backward_of_a_fixed_bug_is_found_to_fail(study_all):
    bug = load_bug(BUNDLED_CATALOG / "pt179442.py")
    report = study_all([Vary(bug=bug, count=2, seconds=3000)])[0]
    assert report.sentence == "1 of 2 variants still fails"
    assert [(each.change, each.cause) for each in report.failing] == [
        ("backward", "wrong strides in the backward of pad")
    ]


def test_a_variant_that_is_rightly_refused_in_both_passes_counts_as_a_pass(vary):
    script = "import torch\ntorch.compile(lambda x: x.cholesky(), backend='eager')(-torch.eye(2))"
    found = vary(script, 1, reported_kind="missing_error")
    [variant] = found.variants
    assert (variant.change, variant.verdict) == ("backward", "pass")
    assert 'reported_kind = "missing_error"' in variant.script


def test_a_script_that_only_exports_is_varied(vary):
    script = "import torch\ntorch.export.export(torch.nn.Softplus(), (torch.ones(2),))"
    report = vary(script, 2)
    assert report.sentence == "all 2 variants pass"
    assert all("torch.export.export" in each.script for each in report.variants)


def test_a_result_with_other_strides_gets_the_same_gradient_in_a_variant(vary):
    script = """import torch
torch._dynamo.config.capture_dynamic_output_shape_ops = True
torch.compile(lambda mask, gain: mask.nonzero() * gain)(torch.ones(2, 3) > 0, torch.tensor(2.0))
"""
    [variant] = vary(script, 1).variants
    assert (variant.change, variant.verdict) == ("backward", "pass")


def test_an_index_that_is_an_enum_is_varied_as_its_number(vary):
    script = """import enum, torch
Side = enum.IntEnum("Side", ["LEFT"])
torch.compile(lambda x: x[:, Side.LEFT] * 2, backend="eager")(torch.ones(2, 3))
"""
    [variant] = vary(script, 1).variants
    assert (variant.verdict, "[:, 1]" in variant.script) == ("pass", True)


def test_an_error_of_our_own_in_a_study_is_noted_and_keeps_the_verdict(vary, monkeypatch):
    monkeypatch.setattr("compilewatch_worker.running.attempt.vary", lambda *_: 1 / 0)
    report = vary("import torch\ntorch.compile(torch.neg, backend='eager')(torch.ones(2))", 24)
    assert (report.verdict, report.judged) == ("pass", 0)
    assert "ZeroDivisionError" in report.notes[0]


@pytest.mark.scenario
def test_ctrl_c_gives_the_best_result_so_far(lab, judge, tmp_path):
    judge("")
    options = ["--torch", "2.13", "--config", lab, "--json", "--out", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell starts its background jobs, and so maybe these tests, with Ctrl-C ignored.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*COMMAND, "explain", "pt194501", *options], **pipes) as process:
        next(line for line in process.stderr if line.startswith("Checking that it fails"))
        process.send_signal(signal.SIGINT)
        found = json.loads(process.stdout.read())
    assert (process.returncode, found["reduced"], found["notes"]) == (
        0,
        True,
        ["This is unfinished: it was interrupted."],
    )
    assert (tmp_path / "repro.py").read_text() == found["repro"]
