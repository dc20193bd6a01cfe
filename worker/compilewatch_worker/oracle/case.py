"""What the oracle is given about a script, and the judgement that it gives back."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Element
from compilewatch_common.signatures import Failure, with_way
from compilewatch_common.vocabulary import AnyDevice, Device, Kind, Verdict, Way
from compilewatch_worker.oracle import source
from compilewatch_worker.oracle.assertions import Assertions, assertions_in
from compilewatch_worker.oracle.trace import Raised, Trace


class Evidence(Protocol):
    """The passes over one script. Each is run when it is first asked for."""

    def eager(self) -> Trace: ...

    def compiled(self, repeat: int = 0) -> Trace: ...

    def references(self) -> list[Trace]: ...

    def with_other_answer(self) -> "Evidence":
        """Return the same, but with the opposite answer in eager for code that asks if it is compiled."""

    def identity(self) -> Trace: ...

    def with_eager_random(self) -> Trace: ...

    def spoilt(self, how: str) -> Trace:
        """Run eager with each call's `values` changed, or with `raise` in its place."""

    def sample(self, repeat: int) -> Trace:
        """Compile the fixed sample that compile times are measured against."""


@dataclass(frozen=True)
class PassOptions:
    """How the compiler is changed for one attempt. The script stays as it is."""

    backend: str | None = None
    """Where every compilation is sent."""
    setup: str = ""
    """Statements that run before the first compiled call."""
    inspects: bool = False
    """Record the graphs' text, the generated code, and the switches that are met."""
    off: tuple[tuple[str, str], ...] = ()
    """The switches to turn off, each by its group and name. It takes `inspects`."""


@dataclass
class Case:
    bug: Bug
    device: Device
    vector_bits: int | None
    evidence: Evidence
    moved_from: AnyDevice | None = None
    """The device that the script was written for, if `bug` is a rewriting of it."""
    measured: dict[str, float] = field(default_factory=dict)
    """The ratios that budgets were held against, by their names in `Timings`."""

    @property
    def eager(self) -> Trace:
        return self.evidence.eager()

    @property
    def compiled(self) -> Trace:
        return self.evidence.compiled()

    @property
    def checks(self) -> Assertions:
        return assertions_in(self.bug.code)

    def quote(self, line: int) -> str:
        """Give a call's line as a log shows it."""
        return f"The call: {self.bug.line_of_code(line)}"

    @cached_property
    def own_code(self) -> str:
        return source.own_code(self.bug)

    @cached_property
    def other(self) -> "Case | None":
        """If code asks whether it is being compiled, this case with the opposite answer given in eager."""
        return replace(self, evidence=self.evidence.with_other_answer()) if self.eager.has_asked else None


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    failure: Failure | None = None
    detail: str = ""
    way: Way | None = None
    call: str | None = None
    """The key of the call in which the failure was seen."""
    elements: tuple[Element, ...] = ()
    """For wrong values, some that differ."""


def fail(kind: Kind, signature: str, reason: str, detail: str = "", way: Way = "compile") -> Judgement:
    return Judgement("fail", reason, Failure(kind, with_way(signature, way)), detail, way)


def skip(reason: str, raised: Raised | None = None) -> Judgement:
    return _with_cause("skip", reason, raised)


def infra(reason: str, raised: Raised | None = None) -> Judgement:
    return _with_cause("infra", reason, raised)


def _with_cause(verdict: Verdict, reason: str, raised: Raised | None) -> Judgement:
    if raised is None:
        return Judgement(verdict, reason)
    return Judgement(verdict, f"{reason}: {raised.brief}", detail=raised.traceback)
