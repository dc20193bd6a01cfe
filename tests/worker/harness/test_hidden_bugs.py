"""Ten catalog bugs, each reworded inside a model: `exposure` lists it, and `explain` finds its original."""

import json

import pytest
from packaging.version import Version

from benchmarks.hidden_bugs import HIDDEN, model
from compilewatch.leads import search
from compilewatch_common.bugs import Bug
from compilewatch_common.catalog import load_catalog
from compilewatch_common.exposure import Features
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.similarity import Traits, likely_duplicates
from compilewatch_common.tasks import Explain
from compilewatch_server.operations.bundled import load_bundled
from tests.support.processes import compilewatch

UNRELATED = """h.erfinv() h.kthvalue(2) h.digamma() h.nanmedian() h.tril() h.logcumsumexp(0) h.hypot(h) h.renorm(2,0,1)
F.glu(h) F.hardshrink(h)""".split()


@pytest.fixture(scope="module")
def catalog():
    return load_catalog([BUNDLED_CATALOG]).bugs


@pytest.fixture(scope="module")
def listed(catalog):
    """Gives the bugs that `exposure` lists for a model on torch 2.13."""
    known = load_bundled(catalog)
    return lambda features: [each.bug for each in search(features, known, Version("2.13.0"), "cpu").matches]


@pytest.mark.torch
@pytest.mark.scenario
def test_exposure_has_each_among_its_first_three(judge_all, task, listed):
    scripts = [model(hidden) for hidden in HIDDEN.values()]
    missed = {}
    for bug, script, outcome in zip(HIDDEN, scripts, judge_all(list(map(task, scripts))), strict=True):
        found = listed(Features.of(outcome.operators, outcome.dtypes, script))
        print(bug, outcome.verdict, found)
        missed |= {} if bug in found[:3] else {bug: found}
    assert missed == {}


@pytest.mark.parametrize("code", ["", "loss.backward()"])
def test_a_plain_mlp_meets_no_bug(listed, code):
    mlp = Features.of(["linear", "relu", "gelu", "dropout", "view"], ["float32"], code)
    assert listed(mlp) == []


@pytest.mark.torch
def test_the_command_gives_versions_with_no_database(lab, judge, tmp_path):
    judge("")
    (tmp_path / "model.py").write_text(model(HIDDEN["pt189518"]))
    done = compilewatch("exposure", tmp_path / "model.py", "--torch", "2.13", "--config", lab, "--json")
    found = json.loads(done.stdout)
    [first] = found["bugs"]
    assert (found["as_of"], first["lacking"], "pt191499" in found["ruled_out"]) == ("2.13.0", [], True)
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
