"""The CUDA path, from the build's proof to the catalog. docs/guides/prove-a-gpu.md says how to run it."""

import contextlib
import os
import shutil
import time
from collections import Counter
from pathlib import Path

import pytest

from compilewatch_common.catalog import load_catalog
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.tasks import Explain, Judge
from compilewatch_server.operations.history_format import RECORD
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.worker import Worker
from tests.gpu import cases
from tests.gpu.results import write_results

pytestmark = pytest.mark.torch

SOUND = 'import torch\ntorch.compile(lambda x: x.sin() * 3)(torch.arange(64.0, device="cuda"))\n'
QUICK = SOUND.replace("* 3)", '* 3, backend="eager")')
ALL_SECONDS = 540
BUGS_ON_A_STAND_IN = 4


@pytest.fixture(scope="module")
def outcomes(host):
    """Judged in one batch, and timed, so that runs share the GPU and take turns on it."""
    scripts = {name: case.script for name, case in cases.CASES.items()} | cases.NEED_A_TOOLKIT
    tasks = [Judge(bug=host.bug(cases.PREAMBLE + script), timed=True) for script in scripts.values()]
    return dict(zip(scripts, host.attempt(*tasks), strict=True))


def test_the_build_is_proved_and_its_forks_agree_with_a_new_interpreter(host):
    forked, fresh = host.attempt(*(Judge(bug=host.bug(SOUND), fresh=each) for each in (False, True)))
    assert [(each.verdict, each.graphs) for each in (forked, fresh)] == [("pass", 1)] * 2, forked.log
    assert (forked.fresh, fresh.fresh, forked.moved_from) == (False, True, None)
    assert forked.environment.gpu and forked.environment.driver


def test_a_run_on_the_gpu_is_confined(host, tmp_path):
    (tmp_path / "secret").write_text("key")
    looks = f"try:\n    open({str(tmp_path / 'secret')!r})\nexcept OSError:\n    print('kept out')\n"
    outcome = host.judge(QUICK + looks)
    assert (outcome.verdict, outcome.environment.sandbox_gaps) == ("pass", []), outcome.log
    assert "kept out" in outcome.log


@pytest.mark.parametrize("name", cases.CASES)
def test_each_case_gets_its_verdict(outcomes, name):
    outcome, case = outcomes[name], cases.CASES[name]
    assert (outcome.verdict, case.words in outcome.reason) == (case.verdict, True), outcome.log


@pytest.mark.parametrize("name", cases.NEED_A_TOOLKIT)
def test_what_needs_a_toolkit_passes_or_says_that_there_is_none(host, outcomes, name):
    outcome = outcomes[name]
    is_skipped = outcome.verdict == "skip" and outcome.reason.startswith("it needs a CUDA toolkit")
    has_toolkit = host.is_real and shutil.which("nvcc")
    assert outcome.verdict == "pass" or (is_skipped and not has_toolkit), outcome.log


def test_runs_that_share_the_gpu_are_timed(outcomes):
    timings = outcomes["tf32_in_inference_mode"].timings
    assert timings.eager and timings.compiled


def test_a_call_that_starts_cuda_is_not_taken_to_draw_random_numbers(host):
    """A draw would excuse the compiled pass for leaving out the second call."""
    script = """import torch
graphs = []
counting = torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
x = counting(lambda: torch.ones(2, device="cuda"))()
if not graphs:
    counting(torch.neg)(x)
"""
    outcome = host.judge(script)
    assert (outcome.verdict, "another path" in outcome.reason) == ("skip", True), outcome.log


def test_an_nvcc_outside_the_system_folders_can_be_run(host, tmp_path, monkeypatch):
    nvcc = tmp_path / "cuda" / "bin" / "nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text("#!/bin/sh\necho release 13.0\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("PATH", f"{nvcc.parent}{os.pathsep}{os.environ['PATH']}")
    asks = f"import subprocess\nsubprocess.run([{str(nvcc)!r}, '--version'], check=True)\n"
    outcome = host.judge(asks + QUICK)
    assert (outcome.verdict, "release 13.0" in outcome.log) == ("pass", True), outcome.log


@pytest.mark.scenario
def test_a_planted_fault_is_explained_by_a_script_for_cuda(host):
    task = Explain(bug=host.bug("import torch\n" + cases.PLANTED), seconds=90)
    found = Explain.read(host.worker.study(host.setup, task, lambda _: None, Follower()))
    assert (found.verdict, found.culprit.layer) == ("fail", "inductor"), found.reason
    assert "sinh" in found.operators and "cuda" in found.repro


@pytest.mark.scenario
def test_a_build_whose_forks_cannot_start_cuda_gets_new_interpreters(host):
    if host.is_real:
        pytest.skip("only the stand-in can be made to refuse a fork")
    with contextlib.closing(Worker(host.worker.settings, {"STAND_IN_CANNOT_FORK": "1"})) as worker:
        [(_, outcome)] = worker.attempt_all(host.setup, [Judge(bug=host.bug(QUICK))], lambda _: None)
    assert (outcome.verdict, outcome.fresh) == ("pass", True), outcome.log


def test_the_catalog_is_judged_and_its_results_written(host, tmp_path, capsys):
    """The bugs from CUDA come first. One that needs packages is left out, since the host has no network."""
    every = load_catalog([BUNDLED_CATALOG]).bugs.values()
    bugs = [bug for bug in every if "cuda" in bug.meta.runs_on and not bug.meta.dependencies]
    bugs.sort(key=lambda bug: bug.meta.devices != ["cuda"])
    if not host.is_real:
        bugs = [bug for bug in bugs if not bug.meta.tied_to][:BUGS_ON_A_STAND_IN]
    judged = []
    with contextlib.closing(host.results([Judge(bug=bug) for bug in bugs])) as results:
        for pair in results:
            judged.append(pair)
            if host.is_real and time.monotonic() - host.started > ALL_SECONDS:
                break
    assert not (broken := [outcome.log for _, outcome in judged if not outcome.environment.torch]), broken[0]
    path = Path("cuda-results.jsonl") if host.is_real else tmp_path / "results.jsonl"
    write_results(path, judged)
    with capsys.disabled() if "GPU_TESTS" in os.environ else contextlib.nullcontext():
        for task, outcome in sorted(judged, key=lambda pair: pair[0].bug.id):
            print(f"\n{task.bug.id}: {'shows: ' * outcome.shows(task.bug)}{outcome.brief}", end="")
        print(f"\n{len(judged)} of {len(bugs)} results are in {path}")
    verdicts = Counter(outcome.verdict for _, outcome in judged)
    assert (len(judged), verdicts["infra"]) == (len(bugs), 0)
    assert verdicts["skip"] < len(bugs) / 2
    assert RECORD.validate_json(path.read_text("utf-8").splitlines()[-1]).records == 2 * len(bugs) + 2
