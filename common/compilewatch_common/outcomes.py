"""What one attempt at one script showed, and how several attempts add up."""

import hashlib
import re
from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from compilewatch_common.bugs import Bug
from compilewatch_common.messages import Message
from compilewatch_common.operators import MOST_NAMES, Name
from compilewatch_common.signatures import Failure, is_reported
from compilewatch_common.vocabulary import AnyDevice, Kind, Layer, Trouble, Verdict, Way

COMMIT_PATTERN = r"[0-9A-Za-z_]{0,64}"
"""What a server takes for a build's commit. torch says `Unknown` where it was built without git."""


class Timings(Message):
    """Counts, seconds and bytes. A spread is the interquartile range of the samples."""

    compile_work: int | None = None
    """The function calls that Python made while compiling. The next four add up to it."""
    dynamo_work: int | None = None
    aotautograd_work: int | None = None
    inductor_work: int | None = None
    export_work: int | None = None
    kernels: int | None = None
    """How many Inductor generated."""
    code_bytes: int | None = None
    """The size of the code that Inductor generated."""
    compile: float | None = None
    """CPU time, unless a kernel was reused. A run without `compile_work` may hold clock time here."""
    eager: float | None = None
    eager_spread: float | None = None
    compiled: float | None = None
    compiled_spread: float | None = None
    call_ratio: float | None = None
    """The last compiled call's time over eager's, with the two taking turns in one process."""
    call_ratio_spread: float | None = None
    peak_memory: int | None = None
    compile_ratio: float | None = None
    """Compile time over that of the build's sample. Measured only for a bug with `max_compile_ratio`."""
    slowdown: float | None = None
    """The compiled call's time over eager's. Measured only for a bug with `max_slowdown`."""


class Environment(Message):
    torch: str | None = None
    commit: str | None = None
    python: str | None = None
    compiler: str | None = None
    cpu: str | None = None
    vector_isa: str | None = None
    gpu: str | None = None
    driver: str | None = None
    packages: dict[str, str] = {}
    models: dict[str, str] = {}
    """The commit that was loaded for each of the bug's `models`."""
    sandbox_gaps: list[str] = []
    """The parts of the sandbox that could not start. Empty when it was whole."""

    @property
    def platform(self) -> str:
        """A digest that is equal for runs whose verdicts may be compared: same toolchain, like hardware."""
        return _digest(self._compiler_release, self.vector_isa, self.gpu)

    @property
    def hardware(self) -> str:
        """A digest that is equal for runs whose timings may be compared."""
        return _digest(self._compiler_release, self.cpu, self.vector_isa, self.gpu)

    @property
    def _compiler_release(self) -> str | None:
        """The compiler's name with its major and minor version, without any patch."""
        release = re.match(r".*?\d+\.\d+", " ".join(re.sub(r"\(.*?\)", "", self.compiler or "").split()))
        return release[0] if release else self.compiler


class Outcome(Message):
    """What one attempt at one script showed."""

    type: Literal["outcome"] = "outcome"
    verdict: Verdict
    kind: Kind | None = None
    signature: str | None = None
    reason: str = ""
    """The verdict explained in a line."""
    layer: Layer | None = None
    way: Way | None = None
    """For a failure, the way of compiling in which it showed."""
    graphs: int | None = None
    graph_breaks: int | None = None
    operators: list[Name] = Field(default=[], max_length=MOST_NAMES)
    """Those in the compiled graphs."""
    dtypes: list[Name] = Field(default=[], max_length=MOST_NAMES)
    fresh: bool = False
    moved_from: AnyDevice | None = None
    """The device that the script was written for, if it was rewritten for the one that it ran on."""
    timings: Timings = Timings()
    environment: Environment = Environment()
    log: str = ""
    trouble: Trouble | None = None
    """For `infra`: the build failed its proof (`blind`), torch compiles nothing (`broken`), a package is not
    published for this nightly yet (`package`), this driver or GPU cannot run the build (`unsupported`), the
    patch does not apply to it (`patch`), or the script needs a sandbox that cannot start (`sandbox`)."""
    build_error: str | None = None
    """The signature of an exception that torch raises here even for a healthy sample."""

    @property
    def brief(self) -> str:
        """The verdict and its reason, short enough for a line of the program's log."""
        return self.verdict if self.verdict == "pass" else f"{self.verdict}: {self.reason[:120]}"

    def as_written(self) -> "Outcome":
        """Return the verdict on the script as written. A pass elsewhere says nothing of its accelerator."""
        if self.verdict != "pass" or self.moved_from in (None, "cpu"):
            return self
        reason = f"this says nothing about {str(self.moved_from).upper()}: {self.reason}"
        return self.model_copy(update={"verdict": "skip", "reason": reason})

    def shows(self, bug: Bug) -> bool:
        """Say whether this is the bug's reported failure. With none reported, any failure is."""
        if self.kind is None:
            return False
        return not bug.meta.describes_failure or is_reported(
            Failure(self.kind, self.signature or ""), bug.meta
        )


def mishap(reason: str) -> Outcome:
    """Make the `infra` outcome of an attempt that our side failed to make."""
    return Outcome(verdict="infra", reason=reason, log=f"infra: {reason}\n")


def own_error(error: Exception) -> Outcome:
    """Make the outcome of an attempt that an unforeseen exception of ours has ended."""
    return mishap(f"compilewatch itself raised {type(error).__name__}; the traceback is in its own log")


def combined_verdict(verdicts: Iterable[Verdict]) -> Verdict | None:
    """Say what several attempts add up to: `flaky` if they disagree, and None if none passed or failed."""
    evidence = {verdict for verdict in verdicts if verdict in ("pass", "fail")}
    return "flaky" if len(evidence) > 1 else next(iter(evidence), None)


def is_fallback(verdict: Verdict, graphs: int | None) -> bool:
    """Say whether an attempt passed without compiling anything."""
    return verdict == "pass" and not graphs


def has_new_break(breaks: int | None, breaks_when_failing: int | None) -> bool:
    """Say whether a pass may be owed to a graph break that the failure did not have."""
    return (breaks or 0) > (breaks_when_failing or 0)


def _digest(*facts: str | None) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
