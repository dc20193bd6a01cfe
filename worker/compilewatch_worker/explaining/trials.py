"""Tries scripts and changes to the compiler, within a time budget, and says whether the failure stayed."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol, TypeVar

from pydantic import BaseModel

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.signatures import same_failure
from compilewatch_common.variants import VariantReport
from compilewatch_worker.explaining.tape import Tape
from compilewatch_worker.oracle.case import Judgement, PassOptions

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


@dataclass(frozen=True)
class Trial:
    judgement: Judgement
    checks_itself: bool = False
    """Whether the script ends in failure only when compiled."""
    operators: list[str] = field(default_factory=list)
    dtypes: list[str] = field(default_factory=list)
    graph: str = ""
    code: str = ""
    stages: list[Stage] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)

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

    def tape(self, call: str) -> Tape | None:
        """Write down the original's eager call with this key or, for a backward pass, the call before it."""


class Trials:
    """Runs trials, several at a time, and remembers their results."""

    def __init__(self, lab: Lab, wanted: Judgement, jobs: int) -> None:
        self.deadline = 0.0
        """On the monotonic clock."""
        self._lab, self._wanted, self._jobs = lab, wanted, jobs
        self._done: dict[tuple[str, PassOptions], Trial] = {}

    def run(self, bug: Bug, options: PassOptions = PLAIN, again: bool = False) -> Trial:
        key = bug.revision, options
        if again or key not in self._done:
            if (seconds := self.deadline - time.monotonic()) <= 0:
                raise OutOfTime
            trial = self._lab.run(bug, options, seconds)
            if time.monotonic() >= self.deadline and not (trial.passes or self.is_same(trial)):
                raise OutOfTime  # It was cut short, and so shows nothing.
            self._done[key] = trial
        return self._done[key]

    def is_same(self, trial: Trial) -> bool:
        """Say whether a trial shows the original's failure. Paths and call numbers may have changed."""
        want, got = self._wanted.failure, trial.judgement.failure
        if not (want and got and want.kind == got.kind and self._wanted.way == trial.judgement.way):
            return False
        if want.kind == "wrong":
            return want.signature.split()[0] == got.signature.split()[0]
        # The exception's type and place must be the very same. Its message may name other variables.
        places = {each.signature.partition(": ")[0] for each in (want, got)}
        return same_failure(want, got) and (want.kind == "crash" or len(places) == 1)

    def reproduces(self, bug: Bug, again: bool = False) -> bool:
        return self.is_same(self.run(bug, again=again))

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
