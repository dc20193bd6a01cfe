"""What the harness recorded during one pass over a script."""

import contextlib
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt

from compilewatch_common.operators import dtype_names, operator_names
from compilewatch_common.signatures import exception_signature, path_in_torch
from compilewatch_common.vocabulary import Layer, Way
from compilewatch_worker.harness.recording import read_events
from compilewatch_worker.system.load import Load

_FATAL = re.compile(r"^Fatal Python error: (Segmentation fault|Aborted|Bus error|Floating)", re.MULTILINE)
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating": "SIGFPE",
}


class Blob(BaseModel, frozen=True):
    digest: str
    offset: int
    size: int
    format: str = "uint8"
    step: int = 1
    """Above one, each of its numbers stands for a block of so many elements."""


class Value(BaseModel):
    """A tensor, a scalar or a container. A container's items are values of their own, at longer paths."""

    type: str
    text: str | None = None
    dtype: str | None = None
    shape: list[int] | None = None
    strides: list[int] | None = None
    device: str | None = None
    layout: str | None = None
    requires_grad: bool | None = None
    subclass: str | None = None
    traced: bool = False
    """It is a tracer's stand-in, such as a fake tensor, which no script should ever hold."""
    span: tuple[int, int] | None = None
    values: Blob | None = None
    # Only the reference pass knows these.
    float64: Blob | None = None
    arbitrary: bool = False
    ties: Blob | None = None
    """Marks the indices from an unstable sort that might as well be those of equal elements."""
    epsilon: float = 0.0

    @property
    def content(self) -> tuple[str | None, str | None]:
        return self.text, self.values.digest if self.values else None

    @property
    def form(self) -> tuple[object, ...]:
        return self.type, self.dtype, self.shape


class Raised(BaseModel):
    type: str
    types: list[str] = []
    """Every class that it, or the exception that carried it, is an instance of."""
    message: str
    frames: list[tuple[str, str]]
    lines: list[int]
    """The script's own lines in the traceback, outermost first."""
    traced_file: str = ""
    """The file whose code Dynamo was tracing when it raised."""
    from_compiler: bool
    in_making: bool = False
    """It came out of an export or the like."""
    traceback: str

    @property
    def signature(self) -> str:
        return exception_signature(self.type, self.message, self.frames)

    @property
    def text(self) -> str:
        return f"{self.type}: {self.message}"

    @property
    def brief(self) -> str:
        return f"{self.type}: {self.message.strip().partition(chr(10))[0][:200]}".removesuffix(": ")

    @property
    def is_at_the_door(self) -> bool:
        """Whether torch turned the arguments down before doing any work."""
        return (
            sum(bool(path_in_torch(file)) for file, _ in self.frames) <= 1 or self.type == "FileNotFoundError"
        )


class Call(BaseModel):
    key: str
    kind: Literal["call", "backward", "step"]
    """A step compiles ahead of any call, as exporting does, and is tried on its example inputs."""
    way: Way
    lane: str
    line: int
    lines: list[int]
    """The script's lines on the stack, innermost first."""
    concurrent: bool
    most_elements: int
    """How many numbers were kept of each tensor. With none, the call was watched only for exceptions."""
    adrift: bool = False
    """The script had gone on past a statement that failed."""
    function: str = ""
    step: str = ""
    """For a step of exporting, its name, such as `decomposition`."""
    before: dict[str, Value] = {}
    after: dict[str, Value] = {}
    outputs: dict[str, Value] = {}
    yields: dict[str, Value] | None = {}
    """What the iterators among the outputs would yield, and how they would end. None if that is unknown."""
    raised: Raised | None = None
    generators: dict[str, Blob] = {}
    effects: dict[str, tuple[Value, Value]] = {}
    """The old and new value of what changed among the script's variables."""
    states: tuple[dict[str, str], dict[str, str]]
    """torch's settings for the thread, before and after."""
    stopped: bool = False
    """A checkpoint around it ended it early, having recomputed all that its backward needs."""
    marks: set[str] = set()
    made: bool = False
    """The step itself went through, so any exception came from trying its result."""
    eager_random: bool = False
    cpu_seconds: float = 0.0
    graphs: int = 0
    breaks: int = 0
    compile_seconds: float = 0.0

    @cached_property
    def results(self) -> dict[str, Value]:
        """All that it returned or could reach, as it left them."""
        changed = {path: new for path, (_, new) in self.effects.items()}
        return changed | self.outputs | (self.yields or {}) | self.after

    @property
    def is_compiled(self) -> bool:
        """Whether the script asked for it to be compiled, which it does not of an ordinary backward."""
        return self.kind != "backward" or self.way == "compiled_autograd"


class Look(BaseModel):
    """One call of a weak reference by the script, outside compiled code."""

    name: str
    line: int
    is_alive: bool


class Ending(BaseModel):
    raised: Raised | None = None
    alive: dict[str, bool] = {}
    """For each of the script's weak references, whether its object still lives."""
    looks: list[Look] = []
    asked_for: list[str] = []
    """The environment variables that it looked for in vain."""
    vector_bits: int | None = None
    peak_bytes: int | None = None


class Graph(BaseModel):
    operators: list[str]
    dtypes: list[str]
    code: str


class Steady(BaseModel):
    """How long a call takes once it has been compiled, with the fields of `Timings`."""

    eager: float
    eager_spread: float
    compiled: float
    compiled_spread: float
    call_ratio: float
    call_ratio_spread: float


class Compiling(BaseModel):
    """What one stretch of compiling took and made."""

    calls: dict[Layer, NonNegativeInt] | None
    """None if they were not counted."""
    seconds: NonNegativeFloat
    kernels: NonNegativeInt


class Statistic(BaseModel):
    """Something about a random result that is always higher, or always lower, when compiled."""

    path: str
    statistic: str
    eager: float
    compiled: float


class Stop(NamedTuple):
    """An exception at which the script would have ended, had the pass not gone on."""

    raised: Raised
    is_foreseen: bool
    """Its statement was known beforehand to fail in eager, which so does not count as having failed."""
    after: str | None
    """The key of the last call before it."""


class Manner(NamedTuple):
    """How an eager pass is run. The passes that explain its values are run in the same manner."""

    pretends: bool = True
    """Code that asks is told that it is being compiled."""
    passed_over: Sequence[int] = ()
    """The first lines of further statements whose failure does not end the script."""


@dataclass
class Trace:
    folder: Path
    scratch: Path | None = None
    """Its working folder."""
    exit_code: int = 0
    """Negative for a signal."""
    exceeded: str | None = None
    """The limit for which the pass was killed."""
    load: Load = field(default_factory=Load)
    manner: Manner = field(default_factory=Manner)
    output: str = ""
    started: bool = False
    sandbox_gaps: list[str] = field(default_factory=list)
    not_private: str | None = None
    """Why the run has no loopback and shared memory of its own."""
    calls: dict[str, Call] = field(default_factory=dict)
    unfinished: set[str] = field(default_factory=set)
    errors: list[Raised] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    """Every exception that ended the script or a part of it, or would have."""
    unwatched_programs: set[str] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)
    warned: bool = False
    ending: Ending | None = None
    draws: dict[str, list[float]] = field(default_factory=dict)
    lopsided: dict[str, list[Statistic]] = field(default_factory=dict)
    slowdown: float | None = None
    steady: Steady | None = None
    compiling: list[Compiling] = field(default_factory=list)
    code_bytes: int = 0
    captured: list[Graph] = field(default_factory=list)

    def read_events(self) -> None:
        for event in read_events(self.folder):
            with contextlib.suppress(ValueError, KeyError, TypeError):  # A script can write anything.
                self._apply(event)

    def _apply(self, event: dict[str, Any]) -> None:
        if self.ending and event["event"] not in ("timing", "draws", "lopsided", "slowdown"):
            return
        match event["event"]:
            case "sandbox" if not self.started:
                self.sandbox_gaps, self.not_private = event["gaps"], event.get("not_private")
            case "start":
                self.started = True
            case "enter":
                self.unfinished.add(event["key"])
            case "leave":
                self.unfinished.discard(event["key"])
            case "failed" if event["raised"]["lines"]:
                self._stop(event["raised"])
            case "passed_over":
                self._stop(event["raised"], bool(event["is_foreseen"]))
            case "invited":
                self.unwatched_programs.add(event["lane"])
            case "joined":
                self.unwatched_programs.discard(event["lane"])
            case "lopsided":
                self.lopsided[event["key"]] = list(map(Statistic.model_validate, event["statistics"]))
            case "note":
                self.notes.add(event["what"])
            case "warned":
                self.warned = True
            case "draws":
                self.draws[event["key"]] = list(map(float, event["errors"]))
            case "slowdown":
                self.slowdown = float(event["ratio"])
            case "call":
                self.calls[event["key"]] = Call.model_validate(event)
                self.unfinished.discard(event["key"])
            case "error":
                self.errors.append(Raised.model_validate(event["raised"]))
            case "graph":
                self.captured.append(Graph.model_validate(event))
            case "work":
                self.compiling.append(Compiling.model_validate(event))
            case "generated":
                self.code_bytes += int(event["size"])
            case "end":
                self.ending = Ending.model_validate(event)
                if self.ending.raised:
                    self._stop(event["raised"])
            case "timing":
                self.steady = Steady.model_validate(event)

    def _stop(self, raised: object, is_foreseen: bool = False) -> None:
        self.stops.append(Stop(Raised.model_validate(raised), is_foreseen, next(reversed(self.calls), None)))

    def array(self, blob: Blob) -> NDArray[Any]:
        dtype = np.dtype(blob.format)
        return np.fromfile(self.folder / "blobs", dtype, blob.size // dtype.itemsize, offset=blob.offset)

    @property
    def raised(self) -> Raised | None:
        """The exception that made the script fail."""
        return next((stop.raised for stop in self.stops if not stop.is_foreseen), None)

    @property
    def exceptions(self) -> list[Raised]:
        """Every exception that was seen, caught or not."""
        stops = (stop.raised for stop in self.stops if not stop.is_foreseen)
        every = (*self.errors, *(call.raised for call in self.calls.values()), *stops)
        return [raised for raised in every if raised]

    def has_used(self, device: str) -> bool:
        """Say whether the script made a compiled call. On a GPU, the call must have a tensor there."""
        calls = [call for call in self.calls.values() if call.is_compiled]
        values = (value for call in calls for value in (call.before | call.outputs | call.after).values())
        # A call that raises may have been about to make its tensors.
        is_unknown = any(
            call.raised and not any(each.device for each in call.before.values()) for call in calls
        )
        return bool(calls) and (
            device == "cpu" or is_unknown or any(each.device == device for each in values)
        )

    @cached_property
    def has_asked(self) -> bool:
        """Whether code outside torch has asked, in an observed call, if it is being compiled."""
        return any("asked" in call.marks for call in self.calls.values())

    @property
    def graphs(self) -> int:
        return sum(call.graphs for call in self.calls.values())

    @property
    def refused_graphs(self) -> int:
        """How many calls the compiler itself ended with an exception, before it had made a graph."""
        raising = (call for call in self.calls.values() if call.raised and call.raised.from_compiler)
        return sum(not call.graphs for call in raising)

    @property
    def breaks(self) -> int:
        return sum(call.breaks for call in self.calls.values())

    @property
    def operators(self) -> list[str]:
        """The operators in the graphs that were captured."""
        return operator_names(name for graph in self.captured for name in graph.operators)

    @property
    def dtypes(self) -> list[str]:
        return dtype_names(name for graph in self.captured for name in graph.dtypes)

    @property
    def way(self) -> Way:
        """The way of compiling that the script used last, which a failure outside any call is put down to."""
        return next((call.way for call in reversed(self.calls.values()) if call.is_compiled), "compile")

    @property
    def ended_in_a_call(self) -> bool:
        calls = {call.lane: call.raised for call in self.calls.values()}.values()
        end = self.raised
        return any(last and end and (end.in_making or last.text == end.text) for last in calls)

    @property
    def has_crashed_child(self) -> bool:
        return any(key.startswith("process") for key in self.unfinished) and bool(_FATAL.search(self.output))

    @property
    def death(self) -> str:
        """What killed the pass, or one of its children."""
        if self.exceeded:
            return f"over the {self.exceeded} limit"
        if -self.exit_code in list(signal.Signals):
            return signal.Signals(-self.exit_code).name
        fatal = _FATAL.search(self.output)
        return _SIGNALS[fatal[1]] if fatal else f"exit status {self.exit_code} inside a call"

    def has_warned(self, text: str) -> bool:
        """Say whether the reported warning was given, by Python or as a line of a native library's log."""
        with (self.folder / "log").open(errors="replace") as lines:
            return self.warned or any(
                text in line and re.match(r"\[?[WEI]\d|\[?W(arn|ARN)", line) for line in lines
            )

    @property
    def died(self) -> bool:
        """Killed, or gone in the middle of a call. `os._exit` between calls is only a way to end."""
        is_inside = any(not key.startswith("process") for key in self.unfinished)
        return self.ending is None and bool(self.exceeded or self.exit_code < 0 or is_inside)

    @property
    def succeeded(self) -> bool:
        return not (self.raised or (self.ending is None and (self.died or self.exit_code)))
