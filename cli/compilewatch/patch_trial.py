"""Runs bugs without a patch and with it, on this machine, until each one's effect is known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from compilewatch_common.bugs import Bug
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import Environment, Outcome, Overlay, Task
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.patch_effects import Sides, is_hopeless, wants_fresh
from compilewatch_worker.running.worker import Target, Worker

Baseline = Callable[[Bug, Environment], Outcome | None]
_ROUND_PER_JOB = 3


@dataclass(frozen=True)
class Side:
    """One side of the comparison. Each has a worker of its own, so that both builds stay warm."""

    worker: Worker
    overlay: Overlay | None
    name: str


@dataclass(frozen=True)
class PatchTrial:
    target: Target
    device: Device
    before: Side
    after: Side
    baseline: Baseline
    progress: Callable[[str], None]
    needs_sandbox: Callable[[Bug], bool]

    def run(self, bugs: Sequence[Bug], jobs: int) -> Iterator[tuple[Bug, Sides]]:
        """Yield each bug once it is settled. A few are taken at a time, so that the first come early."""
        waiting, open_ones = list(bugs), dict[str, tuple[Bug, Sides]]()
        while waiting or open_ones:
            while waiting and len(open_ones) < _ROUND_PER_JOB * jobs:
                bug = waiting.pop(0)
                open_ones[bug.id] = bug, Sides()
            for is_patched in (True, False):
                tasks = [
                    task
                    for bug, sides in open_ones.values()
                    for task in _tasks(bug, sides, is_patched, self.needs_sandbox(bug))
                ]
                for task, outcome in self._attempt(self.after if is_patched else self.before, tasks):
                    if task.bug.id not in open_ones:
                        continue
                    sides = self._with(open_ones[task.bug.id][1], task.bug, outcome, is_patched)
                    open_ones[task.bug.id] = task.bug, sides
                    if sides.effect:
                        yield open_ones.pop(task.bug.id)

    def _attempt(self, side: Side, tasks: list[Task]) -> Iterator[tuple[Task, Outcome]]:
        def progress(text: str) -> None:
            if text.startswith(("Installing", "Warming", "Warning")):
                self.progress(text)

        for task, outcome in (
            side.worker.attempt_all(self.target, self.device, tasks, progress, side.overlay) if tasks else ()
        ):
            if is_hopeless(outcome) or side.worker.environment is None:
                raise CompilewatchError(
                    outcome.reason if outcome.trouble == "patch" else f"{side.name}, {outcome.reason}"
                )
            yield task, outcome

    def _with(self, sides: Sides, bug: Bug, outcome: Outcome, is_patched: bool) -> Sides:
        if not is_patched:
            return sides._replace(before=[*sides.before, outcome])
        stored = sides.stored or self.baseline(bug, outcome.environment)
        return sides._replace(after=[*sides.after, outcome], stored=stored)


def _tasks(bug: Bug, sides: Sides, is_patched: bool, needs_sandbox: bool) -> list[Task]:
    made, count = (sides.after if is_patched else sides.before), sides.needed[is_patched]
    is_first = count == 1 and not made
    how = {"reuses_kernels": is_first, "needs_sandbox": needs_sandbox}
    return [Task(bug=bug, fresh=wants_fresh(made, n), **how) for n in range(count)]
