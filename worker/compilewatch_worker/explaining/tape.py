"""The harness's record of one eager call: a list of torch calls, with the values that each read."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel

from compilewatch_worker.harness.recording import read_events
from compilewatch_worker.oracle.trace import Blob, Trace, Value


class Step(BaseModel):
    """One torch call. Tensors are numbered, and `$N` stands for one in its arguments."""

    operator: str
    callee: str
    """A function's full name, or `.name` for a method of the first argument, or `@name` for its attribute."""
    arguments: list[str]
    keywords: dict[str, str]
    reads: dict[int, Value]
    makes: list[int | None]
    """The number of each result that is a new tensor."""
    unpacks: bool
    writes: list[int]
    grad: bool
    autocast: str | None
    file: str | None = None
    line: int | None = None
    module: str | None = None


@dataclass
class Tape:
    array: Callable[[Blob], NDArray[Any]]
    is_backward: bool
    """The failure was in the backward pass of this call."""
    is_dynamic: bool
    steps: list[Step] = field(default_factory=list)
    returned: set[int] = field(default_factory=set)
    settings: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, trace: Trace, is_backward: bool, is_dynamic: bool) -> "Tape":
        tape = cls(trace.array, is_backward, is_dynamic)
        for event in read_events(trace.folder):
            with contextlib.suppress(ValueError, KeyError, TypeError):  # A script can write anything.
                match event["event"]:
                    case "step":
                        tape.steps.append(Step.model_validate(event))
                    case "returned":
                        tape.returned = set(map(int, event["tensors"]))
                    case "settings":
                        tape.settings = list(map(str, event["lines"]))
        return tape
