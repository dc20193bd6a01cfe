"""What the planner asks of a worker, and what it gets back. All of it travels as JSON."""

import hashlib
import re
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Protocol

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Explanation, Line
from compilewatch_common.operators import MOST_NAMES, Name
from compilewatch_common.signatures import Failure, is_reported
from compilewatch_common.variants import VariantBudget, VariantReport
from compilewatch_common.vocabulary import HARNESS_VERSION, Device, Kind, Layer, Trouble, Verdict, Way

MOST_TESTS = 5000
_ROOM_FOR_THE_MARK = 40


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Wheel(Message):
    filename: str
    url: str
    sha256: str | None = None
    size: int | None = None


class BuildSpec(Message):
    channel: str
    device: Device
    version: str
    """Without the local part: `2.6.0`, whether the file says `2.6.0+cpu` or not."""
    index: str
    wheels: list[Wheel]
    """One per Python and platform. The worker picks one that it can compile with."""


class Task(Message):
    bug: Bug
    fresh: bool = False
    """Compile in a new interpreter, not in a fork of the warm one."""
    timed: bool = False
    """Also measure steady-state times."""
    layered: list[Failure] | None = None
    """Find the failing layer unless the failure is one of these. None: never."""
    probe: bool = False
    """Only a bisection wants this build. A failure met here is never taken for the bug's own."""
    model_commits: dict[str, str] = {}
    """The commit to load for each of the bug's `models`, where the server has kept one."""
    explain_for: float | None = Field(default=None, gt=0)
    """Also explain a failure, spending at most about this many seconds on it."""
    explains: str | None = None
    """The signature under which a server will keep that explanation."""
    vary: VariantBudget | None = None
    """Also judge the script's variants."""
    check: str | None = None
    """The id of the check that asks for this attempt, or the suite whose tests are to be listed."""
    collect: list[str] | None = None
    """Only list the tests in these files of the bug's project."""
    reuses_kernels: bool = False
    """Take a C++ kernel that this revision has compiled before, if nothing that went into it has changed."""
    needs_sandbox: bool = False
    """It is a stranger's code. Only a worker with `sandbox = "optional"` runs it in less than a whole one."""


class Overlay(Message):
    """A commit's versions of some files, or a patch, to lay over an installed build."""

    commit: str
    files: dict[str, str | None]
    """By path from site-packages: the content, zlib-compressed and in base64, or None to remove the file."""
    patch: str | None = None
    """A unified diff. It is a stranger's code, so torch is then imported only inside the sandbox."""

    @classmethod
    def of_patch(cls, text: str) -> "Overlay":
        return cls(commit=hashlib.sha1(text.encode()).hexdigest(), files={}, patch=text)


class Job(Message):
    build: BuildSpec
    tasks: list[Task]
    overlay: Overlay | None = None
    projects: dict[str, str] = {}
    """By the `suite` key of some tasks' bugs, the project's archive in base64."""

    def result(self, task: Task, outcome: "Outcome") -> "Result":
        alike = (each for each in self.tasks if each.bug.id == task.bug.id)
        explanation, variants = None, None
        if task.vary and outcome.verdict != "infra":
            variants = outcome.variants or VariantReport(verdict=outcome.verdict, reason=outcome.reason)
        if task.explain_for and outcome.verdict != "infra":
            nothing = Explanation(verdict=outcome.verdict, reason=outcome.reason)
            explanation = (outcome.explanation or nothing).bounded()
        return Result(
            **dict(outcome, explanation=explanation, variants=variants),
            check=task.check,
            explains=task.explains if explanation else None,
            bug=task.bug.id,
            revision=task.bug.revision,
            channel=self.build.channel,
            build=self.build.version,
            probe=task.probe,
            is_echo=outcome.verdict == "infra" and next(alike) is not task,
            overlay=self.overlay.commit if self.overlay else None,
        )


class Timings(Message):
    """Seconds and bytes. A spread is the interquartile range of the samples."""

    compile: float | None = None
    eager: float | None = None
    eager_spread: float | None = None
    compiled: float | None = None
    compiled_spread: float | None = None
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


class Collected(Message):
    """The tests that pytest found."""

    tests: list[Line] = Field(default=[], max_length=MOST_TESTS)
    errors: dict[Line, Line] = Field(default={}, max_length=MOST_TESTS)
    """Why each file that could not be collected could not."""
    pins: list[Line] = Field(default=[], max_length=1000)
    """The packages that were installed for the project, each as `name==version`."""


class Outcome(Message):
    """What one attempt at one script showed."""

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
    explanation: Explanation | None = None
    variants: VariantReport | None = None
    collected: Collected | None = None
    """These three are given if the task asked for them."""
    fresh: bool = False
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

    def shows(self, bug: Bug) -> bool:
        """Say whether this is the bug's reported failure. With none reported, any failure is."""
        if self.kind is None:
            return False
        return not bug.meta.describes_failure or is_reported(
            Failure(self.kind, self.signature or ""), bug.meta
        )


class Result(Outcome):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=r"^[0-9a-f]{32}$")
    """Chosen by the worker, so that storing a result twice changes nothing."""
    bug: str
    revision: str
    channel: str
    build: str
    probe: bool = False
    is_echo: bool = False
    """`infra` on a job's further attempt at a bug. Were it stored, one mishap would use every retry."""
    overlay: str | None = None
    """The commit that was laid over the build."""
    explains: str | None = None
    """For an explanation, the signature that it was asked for. Such a result is no evidence."""
    check: str | None = None
    harness_version: int = HARNESS_VERSION
    finished_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def is_study(self) -> bool:
        """Whether it brings an explanation or variants, and so is not stored as a run."""
        return bool(self.explanation or self.variants)


class Reporter(Protocol):
    """Where a worker sends its results and progress."""

    def result(self, result: Result) -> None: ...

    def progress(self, text: str) -> None: ...


def own_error(error: Exception) -> Outcome:
    """Make the outcome of an attempt that an unforeseen exception of ours has ended."""
    reason = f"compilewatch itself raised {type(error).__name__}; the traceback is in its own log"
    return Outcome(verdict="infra", reason=reason, log=f"infra: {reason}\n")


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


def storable(text: str) -> str:
    """Replace the characters that a database or JSON cannot hold."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def shortened(text: str, limit: int) -> str:
    """Cut the middle out of a text that is longer than `limit`, and say there how much is left out."""
    if len(text) <= limit:
        return text
    each_end = (limit - _ROOM_FOR_THE_MARK) // 2
    return f"{text[:each_end]}\n[{len(text) - 2 * each_end:,} characters left out]\n{text[-each_end:]}"


def _digest(*facts: str | None) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
