"""What the harness recorded during one pass over a script."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from compilewatch_common.signatures import exception_signature


class Blob(BaseModel, frozen=True):
    digest: str
    offset: int
    size: int
    format: str = "uint8"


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
    span: tuple[int, int] | None = None
    values: Blob | None = None
    # Only the reference pass knows these.
    float64: Blob | None = None
    arbitrary: bool = False
    epsilon: float = 0.0

    @property
    def content(self) -> tuple[str | None, str | None]:
        return self.text, self.values.digest if self.values else None

    @property
    def form(self) -> tuple[object, ...]:
        return self.type, self.dtype, self.shape


class Raised(BaseModel):
    type: str
    message: str
    frames: list[tuple[str, str]]
    lines: list[int]
    """The script's own lines in the traceback, outermost first."""
    from_compiler: bool
    traceback: str

    @property
    def signature(self) -> str:
        return exception_signature(self.type, self.message, self.frames)


class Call(BaseModel):
    key: str
    kind: Literal["call", "backward"]
    line: int
    detailed: bool
    before: dict[str, Value] = {}
    after: dict[str, Value] = {}
    outputs: dict[str, Value] = {}
    raised: Raised | None = None
    generators: dict[str, Blob] = {}
    erratic: bool = False
    graphs: int = 0
    breaks: int = 0
    compile_seconds: float = 0.0


class Ending(BaseModel):
    raised: Raised | None = None
    vector_bits: int | None = None
    peak_bytes: int | None = None


class Steady(BaseModel):
    median: float
    spread: float


@dataclass
class Trace:
    folder: Path
    exit_code: int = 0
    """Negative for a signal."""
    exceeded: str | None = None
    """The limit for which the pass was killed."""
    output: str = ""
    started: bool = False
    sandbox_gaps: list[str] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    unfinished: set[str] = field(default_factory=set)
    errors: list[Raised] = field(default_factory=list)
    ending: Ending | None = None
    steady: Steady | None = None

    def read_events(self) -> None:
        with (self.folder / "events").open("rb") as lines:
            for line in lines:
                # A pass that is killed leaves half a line, and a script can write anything.
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    self._apply(json.loads(line))

    def _apply(self, event: dict[str, Any]) -> None:
        if self.ending and event["event"] != "timing":
            return
        match event["event"]:
            case "sandbox" if not self.started:
                self.sandbox_gaps = event["gaps"]
            case "start":
                self.started = True
            case "enter":
                self.unfinished.add(event["key"])
            case "call":
                self.calls[event["key"]] = Call.model_validate(event)
                self.unfinished.discard(event["key"])
            case "error":
                self.errors.append(Raised.model_validate(event["raised"]))
            case "end":
                self.ending = Ending.model_validate(event)
            case "timing":
                self.steady = Steady.model_validate(event)

    def array(self, blob: Blob) -> NDArray[Any]:
        dtype = np.dtype(blob.format)
        return np.fromfile(self.folder / "blobs", dtype, blob.size // dtype.itemsize, offset=blob.offset)

    @property
    def raised(self) -> Raised | None:
        """The exception that ended the script."""
        return self.ending.raised if self.ending else None

    @property
    def died(self) -> bool:
        """Killed, or gone in the middle of a call. `os._exit` between calls is only a way to end."""
        return self.ending is None and bool(self.exceeded or self.exit_code < 0 or self.unfinished)

    @property
    def succeeded(self) -> bool:
        return not self.raised if self.ending else not (self.died or self.exit_code)
