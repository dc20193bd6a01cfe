"""The steps of an explanation, against a lab that reads scripts instead of running them."""

import itertools
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from compilewatch_common.bugs import Bug, Metadata, render_bug
from compilewatch_common.signatures import Failure
from compilewatch_common.tasks import Explain
from compilewatch_common.vocabulary import Kind
from compilewatch_worker.explaining import explainer, trials
from compilewatch_worker.explaining.explainer import explain
from compilewatch_worker.explaining.repro import title_for
from compilewatch_worker.explaining.tape import Step, Tape
from compilewatch_worker.explaining.trials import Exit, Follower, Stage, Switch, Trial
from compilewatch_worker.oracle.case import Judgement, fail
from compilewatch_worker.oracle.trace import Blob, Value

WRONG = replace(fail("wrong", "value of output in call 1", "it differs"), call="compile call at line 2 #1")
PASS = Judgement("pass", "it matches")
OPERATORS = ["exp", "tanh", "relu", "sinh", "cos", "neg", "abs", "erf"]
TENSOR = Value(
    type="Tensor", dtype="float32", shape=[8, 32], strides=[1, 8], values=Blob(digest="", offset=0, size=0)
)


class Lab:
    """Inductor's lowering of `sinh` is wrong."""

    def __init__(self, first=WRONG, has_bisector=True, **meta):
        meta = Metadata(**meta)
        code = "import torch\ntorch.compile(torch.sinh)(torch.ones(2))\n"
        self.original = Bug(id="model", script=render_bug(meta, code), meta=meta)
        self.first, self.has_bisector = first, has_bisector

    def first_trial(self, judgement):
        return Trial(judgement, self.plain_exit(self.original, 1))

    def judge(self, bug, options):
        is_off = ("lowerings", "aten.sinh.default") in options.off or "sinh" in options.setup
        return (
            self.first
            if "sinh(" in bug.code + "sinh(" * (bug is self.original) and not (options.backend or is_off)
            else PASS
        )

    def run(self, bug, options, seconds):
        names = ["aten.exp.default", "aten.sinh.default", "aten.cos.default"]
        switches = [Switch(group="lowerings", stage="lowerings", name=n, file="torch/l.py") for n in names]
        stages = [Stage(backend="inductor", name="lowerings", setting=None)]
        found = {"stages": stages, "switches": switches} if self.has_bisector and options.inspects else {}
        judgement, found = self.judge(bug, options), found | {"operators": ["sinh"]}
        return Trial(judgement, self.plain_exit(bug, seconds) if judgement.failure else None, **found)

    def passes_uncompiled(self, bug, seconds):
        return True

    def plain_exit(self, bug, seconds):
        return Exit("AssertionError") if "assert" in bug.code else None

    def tape(self, call):
        usual = {"keywords": {}, "unpacks": False, "writes": [], "grad": False, "autocast": None}
        steps = [
            Step(
                **usual,
                operator=name,
                callee=f"torch.{name}",
                arguments=[f"${n}"],
                reads={n: TENSOR},
                makes=[n + 1],
                file="repro.py",
                line=2 if name == "sinh" else 1,
                module=f"blocks.{n}",
            )
            for n, name in enumerate(OPERATORS)
        ]
        return Tape(lambda blob: np.linspace(-1, 1, 256, dtype="float32"), False, False, steps)


def explained(lab, seconds=1000, follower=None):
    return explain(lab, lab.first, Explain(bug=lab.original, seconds=seconds), follower or Follower())


def test_a_failure_comes_down_to_its_operator_lowering_line_and_workaround():
    lab = Lab(title="A model")
    found = explained(lab)
    assert (found.operators, found.reduced, found.notes) == (["sinh"], True, [])
    assert str(found.culprit) == "inductor > lowerings > aten.sinh.default (torch/l.py)"
    assert (found.source.file, found.source.module) == ("model.py", "blocks.3")
    assert "torch.sinh" in lab.original.script.split("\n")[found.source.line - 1]
    assert "make_fallback(torch.ops.aten.sinh.default" in found.workaround
    assert "    return torch.sinh(x)\n" in found.repro
    assert "    x = torch.randn(2, 3)\n" in found.repro
    assert found.as_bug().meta.reported_kind == "wrong"


def test_another_failure_on_the_way_is_not_followed():
    class Tempting(Lab):
        def judge(self, bug, options):
            if "exp(" in bug.code and "sinh(" not in bug.code:
                return fail("wrong", "dtype of output in call 1", "another bug")
            return super().judge(bug, options)

    lab = Tempting()
    lab.tape = lambda call: replace(tape := Lab.tape(lab, call), steps=tape.steps[:4])
    assert explained(lab).operators == ["sinh"]


def test_without_torchs_bisector_only_the_layer_is_named():
    found = explained(Lab(has_bisector=False))
    assert (str(found.culprit), found.operators) == ("not found; it fails in inductor", ["sinh"])
    assert found.workaround == 'torch.compile(..., backend="aot_eager")'
    assert "No bisector" in found.notes[0]


def test_a_failure_that_inspecting_hides_is_not_called_flaky():
    class Shy(Lab):
        def judge(self, bug, options):
            return PASS if options.inspects else super().judge(bug, options)

    found = explained(Shy())
    assert (found.verdict, found.checks_itself, found.culprit.name) == ("fail", True, None)


def test_a_failure_that_hangs_on_garbage_collection_gets_a_repro_without_any():
    class Chancy(Lab):
        def judge(self, bug, options):
            is_hidden = "gc." in options.setup and "gc.disable()" not in bug.code
            return PASS if is_hidden else super().judge(bug, options)

    found = explained(Chancy())
    assert (found.verdict, found.checks_itself, "gc.disable()" in found.repro) == ("fail", True, True)


def test_a_flaky_failure_is_refused_with_that_reason():
    class Flaky(Lab):
        def judge(self, bug, options):
            return PASS if "1500" in options.setup else super().judge(bug, options)

    found = explained(Flaky())
    assert (found.verdict, found.repro, found.culprit.name) == ("flaky", "", None)
    assert "did not show in 1 of 2" in found.reason


@pytest.mark.parametrize("seconds", range(1, 40, 3))
def test_when_the_budget_ends_the_best_result_so_far_is_a_valid_bug_that_fails(monkeypatch, seconds):
    clock = type("Clock", (), {"monotonic": itertools.count().__next__})
    for module in (explainer, trials):
        monkeypatch.setattr(module, "time", clock)
    heard = []
    found = explained(Lab(), seconds, Follower(found=heard.append))
    assert found == heard[-1]
    assert all("sinh" in each.as_bug().code for each in heard)
    assert found.verdict == "fail"
    assert (found.workaround and "make_fallback" in found.workaround) or "time budget ended" in found.notes[
        -1
    ]


class Checking(Lab):
    """Its original has a check of its own."""

    def __init__(self):
        super().__init__()
        self.original = Bug(id="model", script=self.original.code + "assert False\n")


def test_a_smaller_script_that_plain_python_passes_gives_way_to_the_original():
    class Unseen(Checking):
        def plain_exit(self, bug, seconds):
            return Exit("AssertionError") if "assert False" in bug.code else None

    found = explained(Unseen())
    assert ("assert False" in found.repro, found.checks_itself) == (True, True)


def test_a_smaller_script_that_fails_uncompiled_too_is_not_handed_over():
    class Broken(Checking):
        def passes_uncompiled(self, bug, seconds):
            return bug.code == self.original.code

    lab = Broken()
    found = explained(lab)
    assert (found.repro, found.reduced, found.checks_itself) == (lab.original.script, False, True)


def test_a_failure_that_no_check_shows_says_so():
    class Silent(Lab):
        def plain_exit(self, bug, seconds):
            return None

    found = explained(Silent())
    assert (found.checks_itself, "No check was found" in found.notes[0]) == (False, True)


@pytest.mark.parametrize("way", ["compile", "aoti"])
def test_a_timeout_is_not_reduced_and_says_why(way):
    found = explained(Lab(fail("timeout", "timeout", "over the time limit", way=way)))
    assert (found.reduced, "being slow" in found.notes[0]) == (False, True)


def test_a_slow_compilation_gets_a_check_of_its_time():
    class Slow(Lab):
        def judge(self, bug, options):
            return fail("wrong", "check in the script", "") if "assert" in bug.code else self.first

    found = explained(Slow(fail("slow_compile", "breaks max_compile_ratio", "slow"), max_compile_ratio=6))
    assert (found.checks_itself, "6 * sample" in found.repro) == (True, True)


def test_a_script_that_passes_has_nothing_to_explain():
    found = explained(Lab(PASS))
    assert (found.verdict, found.reason, found.repro) == ("pass", "it matches", "")


@pytest.mark.parametrize("kind", get_args(Kind))
def test_every_kind_of_failure_has_a_title(kind):
    assert title_for(Failure(kind, "timeout"), ["sinh"]).endswith(" compiled sinh")
