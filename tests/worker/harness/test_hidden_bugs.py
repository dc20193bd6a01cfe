"""Ten catalog bugs, each reworded inside a model: `exposure` lists it, and `explain` finds its original."""

import json

import pytest

from compilewatch.exposure import cause_of
from compilewatch_common.bugs import Bug
from compilewatch_common.catalog import load_catalog
from compilewatch_common.exposure import Features, likely_bugs
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.similarity import Traits, likely_duplicates
from compilewatch_common.tasks import Explain
from compilewatch_server.operations.bundled import load_bundled
from tests.support.processes import compilewatch

MODEL = """import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Linear(6, 12), nn.LayerNorm(12), nn.Linear(12, 3)
        self.conv = nn.Conv2d(4, 6, 1, groups=2, bias=False)

    def forward(self, x):
        h = self.norm(F.gelu(self.embed(x)))
        return self.head(h).softmax(-1), {hidden}

torch.manual_seed(0)
with torch.set_grad_enabled({trains}):
    scores, extra = torch.compile(Net())(torch.randn(4, 6))
if {trains}:
    extra.square().sum().backward()
"""
HIDDEN = {
    "pt191499": "torch.amin((h.flatten()[:20].abs() * 9 + 70).to(torch.uint8))",
    "pt189518": "torch.ones(2, 7, dtype=torch.bool).cumsum(1, dtype=torch.float16)",
    "pt197089": "torch.std(h * 1e30)",
    "pt197091": "torch.ldexp(h.half(), x[:, :1].round())",
    "pt197105": "torch.lerp(h > 0, h < 1, x.mean())",
    "pt197106": "torch.prod(h + 9, dtype=torch.bool)",
    "pt197108": "torch.var_mean(h[:0].flatten())",
    "pt198134": "torch.acosh((h.double().abs() + 1) * 1e200)",
    "pt198119": "F.avg_pool1d(h[None], 3, 2, ceil_mode=True)",
    "pt188222": "torch.matrix_exp(self.conv(torch.maximum(y := h.view(1, 4, 2, 6).repeat(3, 1, 3, 1), y).sin()))",
}
UNRELATED = """h.erfinv() h.kthvalue(2) h.digamma() h.nanmedian() h.tril() h.logcumsumexp(0) h.hypot(h) h.renorm(2,0,1)
F.glu(h) F.hardshrink(h)""".split()


def model(hidden):
    return MODEL.format(hidden=hidden, trains="pool" in hidden)


@pytest.fixture(scope="module")
def catalog():
    return load_catalog([BUNDLED_CATALOG]).bugs


@pytest.fixture(scope="module")
def causes(catalog):
    return {name: cause_of(each) for name, each in load_bundled(catalog).items() if each.runs}


@pytest.mark.torch
@pytest.mark.scenario
def test_exposure_has_each_among_its_first_three(judge_all, task, causes):
    scripts = [model(hidden) for hidden in HIDDEN.values()]
    missed = {}
    for bug, script, outcome in zip(HIDDEN, scripts, judge_all(list(map(task, scripts))), strict=True):
        found = [
            each.bug for each in likely_bugs(Features.of(outcome.operators, outcome.dtypes, script), causes)
        ]
        print(bug, outcome.verdict, found)
        missed |= {} if bug in found[:3] else {bug: found}
    assert missed == {}


@pytest.mark.parametrize("code", ["", "loss.backward()"])
def test_a_plain_mlp_meets_three_bugs_at_most(causes, code):
    mlp = Features.of(["linear", "relu", "gelu", "dropout", "view"], ["float32"], code)
    assert len(likely_bugs(mlp, causes)) <= 3


@pytest.mark.torch
def test_the_command_gives_versions_with_no_database(lab, judge, tmp_path):
    judge("")
    (tmp_path / "model.py").write_text(model(HIDDEN["pt189518"]))
    done = compilewatch("exposure", tmp_path / "model.py", "--torch", "2.13", "--config", lab, "--json")
    first = json.loads(done.stdout)["bugs"][0]
    assert (done.returncode, first["bug"], first["status"]) == (0, "pt189518", "fixed")
    assert ("cumsum" in first["operators"], first["affected"].endswith(",<2.14.1")) == (True, True)


@pytest.mark.torch
@pytest.mark.scenario
def test_explain_finds_nine_of_the_originals_first(study_all, catalog):
    bugs = [Bug(id="model", script=model(hidden)) for hidden in HIDDEN.values()]
    known = {name: Traits.of(each.bug, each.explanation) for name, each in load_bundled(catalog).items()}
    outcomes = study_all([Explain(bug=bug, seconds=3000) for bug in bugs])
    found = [likely_duplicates(Traits.of(b, o), known) for b, o in zip(bugs, outcomes, strict=True)]
    firsts = [each[0].bug if each else None for each in found]
    print(*zip(HIDDEN, firsts, (each.verdict for each in outcomes), strict=True), sep="\n")
    assert sum(map(str.__eq__, HIDDEN, map(str, firsts))) >= 9


@pytest.mark.parametrize("call", UNRELATED)
def test_an_unrelated_script_has_no_likely_duplicate(catalog, call):
    script = f"import torch\nimport torch.nn.functional as F\ntorch.compile(lambda h: {call}.relu() + 1)(torch.randn(4, 6))"
    known = {name: Traits.of(bug) for name, bug in catalog.items()}
    assert likely_duplicates(Traits.of(Bug(id="new", script=script)), known) == []
