"""Proves that the harness can see a build, before any verdict on that build is trusted.

Two samples take the same observed, sandboxed path as a bug. A sound one must pass with a graph compiled,
and a wrong one must be caught.
"""

import logging
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.outcomes import Outcome
from compilewatch_common.tasks import Judge
from compilewatch_worker.running.passes import Bench
from compilewatch_worker.system.machine import InfraError

log = logging.getLogger(__name__)

_SECONDS = 600
# The warm-up found this expression to work. With other sizes it is a new kernel. That may be reused, so the
# second line shows that the compiler still works inside the sandbox.
_SOUND = """import os, subprocess, torch
subprocess.check_call([os.environ.get("CXX", "g++"), "-shared", "-x", "c++", os.devnull, "-o", "empty.so"])
torch.compile(lambda x: {sample})(torch.arange(192.0, device="{device}").view(4, 48))
"""
# Its backend builds no kernel, so it costs a fraction of the other.
_WRONG = """import torch
def off_by_one(graph, inputs):
    return lambda *arguments: [result + 1 for result in graph(*arguments)]
torch.compile(lambda x: {sample}, backend=off_by_one)(torch.ones(2, 3, device="{device}"))
"""
_ABOUT_THE_HARNESS = re.compile(r"the harness does not work|the run could not start")
_ABOUT_THE_MACHINE = re.compile(r"over the \w+ limit|SIGKILL|sandbox|Landlock|seccomp|out of memory|allocate")


def prove(bench: Bench, attempt: Callable[[Judge], Outcome], jobs: int) -> list[str]:
    """Raise unless the build can be seen, and return the gaps in the sandbox.

    CUDA may not start in a fork. If only new interpreters pass the proof, every pass gets one from now on.
    """
    facts = bench.warm.facts
    if bench.device == "cuda" and facts.forks:
        try:
            return _judge_samples(bench, attempt, jobs)
        except InfraError as error:
            log.warning("Forks of torch %s are not used, which is slower: %s", facts.torch, error)
            facts.forks = False
    return _judge_samples(bench, attempt, jobs)


def _judge_samples(bench: Bench, attempt: Callable[[Judge], Outcome], jobs: int) -> list[str]:
    meta = Metadata(devices=[bench.device], timeout=_SECONDS)
    scripts = (text.format(sample=bench.warm.facts.sample, device=bench.device) for text in (_SOUND, _WRONG))
    tasks = [Judge(bug=Bug(id="proof", script=script, meta=meta), reuses_kernels=True) for script in scripts]
    with ThreadPoolExecutor(jobs) as pool:
        sound, wrong = pool.map(attempt, tasks)
    if sound.verdict != "pass":
        raise _refusal(sound, f"a sound sample got {sound.brief}")
    if not sound.graphs:
        raise _refusal(sound, "a sound sample ran without a graph being compiled")
    if wrong.kind != "wrong":
        raise _refusal(wrong, f"a deliberately wrong sample got {wrong.brief}")
    return sound.environment.sandbox_gaps


def _refusal(outcome: Outcome, finding: str) -> InfraError:
    """Tell blindness, which lasts until compilewatch is upgraded, from a mishap that is worth a retry."""
    is_mishap = outcome.verdict == "infra" and not (
        outcome.trouble == "blind" or _ABOUT_THE_HARNESS.match(outcome.reason)
    )
    if is_mishap or _ABOUT_THE_MACHINE.search(outcome.reason):
        reason = outcome.reason if outcome.verdict == "infra" else f"the build could not be proved: {finding}"
        return InfraError(reason, outcome.log)
    return InfraError(f"compilewatch cannot see this build: {finding}", outcome.log, trouble="blind")
