import base64

import pytest

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.tasks import Judge
from tests.worker.harness import habits, kinds

pytestmark = pytest.mark.torch

KINDS = kinds.KINDS | habits.HABITS


@pytest.fixture(scope="module")
def outcomes(judge_all, task):
    """Timed, as on a first attempt, which must change no verdict."""
    tasks = [task(kinds.PREAMBLE + kind.script, kind.meta, timed=True) for kind in KINDS.values()]
    return dict(zip(KINDS, judge_all(tasks), strict=True))


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_report_gets_its_verdict(outcomes, name):
    outcome, kind = outcomes[name], KINDS[name]
    assert outcome.verdict == kind.verdict, outcome.log
    assert kind.words in f"{outcome.signature} {outcome.reason}", outcome.log
    assert outcome.verdict != "skip" or ("broken in eager" in outcome.reason) == (
        "broken in eager" in kind.words
    )


def test_each_key_gives_the_kind_that_is_promised_and_counts_as_the_reported_failure(outcomes):
    promised = {
        "too_many_graphs": "recompile",
        "too_many_breaks": "graph_break",
        "warning": "warning",
        "refusal_missing": "missing_error",
        "slow_code": "slow_call",
    }
    assert {name: outcomes[name].kind for name in promised} == promised
    bugs = {
        name: Bug(id="bug", script="", meta=Metadata(**KINDS[name].meta))
        for name in [*promised, "another_refusal"]
    }
    assert [name for name, bug in bugs.items() if not outcomes[name].shows(bug)] == ["another_refusal"]
    assert outcomes["slow_code"].timings.slowdown > 20 > outcomes["waiting_is_not_slow_code"].timings.slowdown


@pytest.mark.scenario
def test_compile_time_is_held_against_the_samples_in_processor_time(judge_all, task):
    script = """
import time, torch
def slow(graph, inputs):
    stop = time.{0}() + 60
    while time.{0}() < stop:
        {1}
    return graph
torch.compile(lambda x: x * 2, backend=slow)(torch.ones(2))
"""
    ways = [("process_time", "pass"), ("monotonic", "time.sleep(1)")]
    busy, waiting = judge_all(
        [task(script.format(*way), {"max_compile_ratio": 2, "timeout": 900}) for way in ways]
    )
    assert (busy.verdict, busy.kind, busy.signature) == ("fail", "slow_compile", "breaks max_compile_ratio")
    assert waiting.verdict == "pass"
    assert busy.timings.compile_ratio > 2 > waiting.timings.compile_ratio


def test_a_bugs_own_modules_and_data_are_beside_it(judge_all):
    texts = {"helpers/scale.py": "def scaled(x):\n    return x * 3\n", "sizes.txt": "4"}
    script = """
import torch
from helpers.scale import scaled
x = torch.ones(int(open("sizes.txt").read()))
torch.compile(scaled, backend=lambda graph, inputs: lambda x: [x * 2])(x)
"""
    files = {name: base64.b64encode(text.encode()).decode() for name, text in texts.items()}
    [outcome] = judge_all(
        [Judge(bug=Bug(id="bug", script=script, meta=Metadata(files=list(files)), files=files))]
    )
    assert "4 of 4 elements differ" in outcome.reason
