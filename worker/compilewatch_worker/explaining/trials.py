"""Tries scripts and changes to the compiler, within a time budget, and says whether the failure stayed."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

from pydantic import BaseModel

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.signatures import same_failure
from compilewatch_common.variants import VariantReport
from compilewatch_worker.explaining.tape import Tape
from compilewatch_worker.oracle.case import Judgement, PassOptions
from compilewatch_worker.oracle.trace import Call

T = TypeVar("T")
PLAIN, INSPECTED = PassOptions(), PassOptions(inspects=True)


@dataclass(frozen=True)
class Follower:
    """Hears how an explanation, or a round of variants, is going."""

    progress: Callable[[str], None] = lambda text: None
    found: Callable[[Explanation], None] = lambda explanation: None
    """Gets the best result so far, each time that it improves."""
    varied: Callable[[VariantReport], None] = lambda report: None
    jobs: int = 1


class OutOfTime(Exception):
    """The budget does not allow another trial."""


def seconds_until(deadline: float) -> float:
    """Return the time that is left on the monotonic clock. Raise `OutOfTime` if none is."""
    if (left := deadline - time.monotonic()) <= 0:
        raise OutOfTime
    return left


class Stage(BaseModel):
    """A stage of the compiler, as torch's bisector has it."""

    backend: str
    name: str
    setting: str | None
    """For a stage that is only a setting, the statement that changes it."""


class Switch(BaseModel):
    """A pass, pattern, decomposition or lowering that was used, and that can be turned off."""

    group: str
    stage: str
    name: str
    file: str | None


class Reading(BaseModel):
    """One instruction of the script, and the function of Dynamo's that handled it."""

    line: int
    span: tuple[int, int, int, int] | None
    """Its first line and column, and its last."""
    instruction: str
    file: str | None
    function: str | None
    raised: str | None
    """The type of the exception that arose in it."""


class Exit(NamedTuple):
    """How a script failed: by an exception at a line of its own, or by what killed it."""

    cause: str
    line: int | None = None


@dataclass(frozen=True)
class Trial:
    judgement: Judgement
    exit: Exit | None = None
    """How the compiled script itself showed the failure, if it did."""
    call: Call | None = None
    """The call in which the failure was seen."""
    circumstances: tuple[object, ...] = ()
    """What the compiler was given in each call, and what it said and did about that."""
    operators: list[str] = field(default_factory=list)
    dtypes: list[str] = field(default_factory=list)
    graph: str = ""
    code: str = ""
    stages: list[Stage] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    guarded: list[frozenset[str]] = field(default_factory=list)
    """For each frame that was compiled, the expressions that have a guard."""
    failed_guards: list[str] = field(default_factory=list)

    @property
    def passes(self) -> bool:
        return self.judgement.verdict == "pass"


class Lab(Protocol):
    """Where trials are run, by the one harness and oracle."""

    @property
    def original(self) -> Bug: ...

    def first_trial(self, judgement: Judgement) -> Trial:
        """Describe the attempt at the original script, which has been made already."""

    def run(self, bug: Bug, options: PassOptions, seconds: float) -> Trial:
        """Judge a script, giving each pass at most `seconds`."""

    def passes_uncompiled(self, bug: Bug, seconds: float) -> bool:
        """Say whether a script ends well if nothing is compiled or exported."""

    def plain_exit(self, bug: Bug, seconds: float) -> Exit | None:
        """Run a script in a new interpreter, with nothing observed or seeded, and say how it failed."""

    def tape(self, call: str) -> Tape | None:
        """Write down the original's eager call with this key or, for a backward pass, the call before it."""


class Trials:
    """Runs trials, several at a time, and remembers their results."""

    def __init__(self, lab: Lab, wanted: Judgement, jobs: int) -> None:
        self.deadline = 0.0
        """On the monotonic clock."""
        self._lab, self._wanted, self._jobs = lab, wanted, jobs
        self._done: dict[tuple[str, PassOptions], Trial] = {}
        self._sound: set[str] = set()
        """The revisions that have passed uncompiled."""

    def remember(self, bug: Bug, trial: Trial) -> None:
        self._done[bug.revision, PLAIN] = trial

    def run(self, bug: Bug, options: PassOptions = PLAIN) -> Trial:
        key = bug.revision, options
        if key not in self._done:
            trial = self._lab.run(bug, options, seconds_until(self.deadline))
            if not (trial.passes or self.is_same(trial)):
                seconds_until(self.deadline)  # One that was cut short shows nothing.
            self._done[key] = trial
        return self._done[key]

    def is_same(self, trial: Trial) -> bool:
        """Say whether a trial shows the original's failure. Paths and call numbers may have changed."""
        want, got = self._wanted.failure, trial.judgement.failure
        if want and got and want.kind == "slow_compile" and got.signature.startswith("check"):
            return True  # The check that it was given ends it before the judge has measured.
        if not (want and got and want.kind == got.kind and self._wanted.way == trial.judgement.way):
            return False
        if want.kind == "wrong":
            return want.signature.split()[0] == got.signature.split()[0]
        # The exception's type and place must be the very same. Its message may name other variables.
        places = {each.signature.partition(": ")[0] for each in (want, got)}
        return same_failure(want, got) and (want.kind == "crash" or len(places) == 1)

    def reproduces(self, bug: Bug) -> bool:
        return self.is_same(self.run(bug))

    def passes_uncompiled(self, bug: Bug) -> bool:
        if bug.revision not in self._sound:
            if not self._lab.passes_uncompiled(bug, seconds_until(self.deadline)):
                seconds_until(self.deadline)
                return False
            self._sound.add(bug.revision)
        return True

    def checks_itself(self, bug: Bug) -> bool:
        """Say whether a script has the failure, ends in an error for it, and passes uncompiled."""
        return self.passes_uncompiled(bug) and self.reproduces(bug) and self.run(bug).exit is not None

    def fails_in_plain_python(self, bug: Bug) -> bool:
        """Say whether a script checks itself, and ends in just that error when nothing observes it."""
        if not self.checks_itself(bug):
            return False
        found = self._lab.plain_exit(bug, seconds_until(self.deadline))
        seconds_until(self.deadline)
        return found == self.run(bug).exit

    def all_of(self, test: Callable[[T], bool], candidates: Sequence[T]) -> list[bool]:
        """Test every candidate, several at a time."""
        pool = ThreadPoolExecutor(self._jobs)
        try:
            return list(pool.map(test, candidates))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a compile.

    def first(self, test: Callable[[T], bool], candidates: Iterable[T]) -> T | None:
        """Return the first candidate that meets the test, trying several at a time."""
        waiting = iter(candidates)
        while batch := list(islice(waiting, self._jobs)):
            for candidate, holds in zip(batch, self.all_of(test, batch), strict=True):
                if holds:
                    return candidate
        return None
