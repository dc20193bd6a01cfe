"""A task that is crowded out of a GPU gets it to itself afterwards."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from compilewatch_common.bugs import Bug
from compilewatch_common.outcomes import Outcome, mishap
from compilewatch_common.tasks import Judge
from compilewatch_worker.running.worker import _side_by_side


@pytest.mark.parametrize(
    ("shares_gpu", "attempts", "verdict"),
    [(True, "large small large", "pass"), (False, "large small", "infra")],
)
def test_a_mishap_beside_others_is_attempted_again_last(shares_gpu, attempts, verdict):
    made = []

    def attempt(task):
        made.append(task.bug.id)
        return (
            mishap("another program holds the GPU's memory") if made == ["large"] else Outcome(verdict="pass")
        )

    tasks = [Judge(bug=Bug(id=name, script="")) for name in ("large", "small")]
    with ThreadPoolExecutor(1) as pool:
        found = {task.bug.id: each.verdict for task, each in _side_by_side(pool, attempt, tasks, shares_gpu)}
    assert (made, found) == (attempts.split(), {"large": verdict, "small": "pass"})
