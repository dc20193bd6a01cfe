"""What the two samples' outcomes say about a build. tests/system/test_bad_nightlies.py runs them for real."""

from types import SimpleNamespace

import pytest

from compilewatch_common.outcomes import Outcome
from compilewatch_worker.running.proof import prove
from compilewatch_worker.system.machine import InfraError

PASSED = Outcome(verdict="pass", graphs=1)
CAUGHT = Outcome(verdict="fail", kind="wrong", graphs=1)


def proving(sound, wrong):
    bench = SimpleNamespace(device="cpu", warm=SimpleNamespace(facts=SimpleNamespace(sample="x + 1")))
    prove(bench, lambda task: wrong if "off_by_one" in task.bug.script else sound, jobs=2)


@pytest.mark.parametrize(
    ("sound", "wrong", "trouble"),
    [
        (Outcome(verdict="pass", graphs=0), CAUGHT, "blind"),
        (Outcome(verdict="skip", reason="makes no compiled call"), CAUGHT, "blind"),
        (CAUGHT, CAUGHT, "blind"),
        (PASSED, PASSED, "blind"),
        (PASSED, Outcome(verdict="fail", kind="error", reason="call 1 raised TypeError"), "blind"),
        (Outcome(verdict="infra", reason="the run could not start: AttributeError"), CAUGHT, "blind"),
        (Outcome(verdict="infra", reason="the harness does not work on this build"), CAUGHT, "blind"),
        (Outcome(verdict="infra", reason="the run could not start: Landlock is unavailable"), CAUGHT, None),
        (Outcome(verdict="infra", reason="this machine cannot compile"), CAUGHT, None),
        (PASSED, Outcome(verdict="fail", kind="timeout", reason="over the time limit"), None),
    ],
)
def test_a_build_is_trusted_only_if_both_samples_get_their_verdicts(sound, wrong, trouble):
    proving(PASSED, CAUGHT)
    with pytest.raises(InfraError) as refusal:
        proving(sound, wrong)
    assert refusal.value.trouble == trouble
