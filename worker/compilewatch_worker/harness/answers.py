"""Answers code that asks whether it is being compiled, in the passes that compile nothing.

Such code takes another path on purpose. Told what the compiler would tell it, it takes that path in eager
too, and the two passes can be compared. torch's own code is always told the truth.
"""

from __future__ import annotations

import sys
import types
from typing import Any, Callable

from . import lanes
from .callers import is_torchs_own

_HOMES = ("torch.compiler", "torch._dynamo.external_utils", "torch._utils")
_QUESTIONS = ("is_compiling", "is_dynamo_compiling", "is_exporting")
_FORWARDING_MODULES = ("typing_extensions", "warnings", "_py_warnings")
"""Those whose `deprecated` stands between an older name of a question and its caller."""


def install(pretends: bool, note_question: Callable[[], None]) -> None:
    """Note each question asked inside an observed call. If `pretends`, answer it as the compiler would."""

    def answer(question: str, truthful: Callable[[], bool]) -> bool:
        lane = lanes.current.lane
        if not lane.way or lane.is_making or _is_asked_by_torch():
            return truthful()
        note_question()
        return pretends and (question != "is_exporting" or lane.way in ("export", "aoti"))

    functions = {
        vars(sys.modules[home]).get(name) for home in _HOMES if home in sys.modules for name in _QUESTIONS
    }
    for function in functions:
        if isinstance(function, types.FunctionType) and not function.__closure__:
            _reroute(function, answer)


def _reroute(function: Any, answer: Callable[[str, Callable[[], bool]], bool]) -> None:
    """Change a function in place. Libraries import it by name, and Dynamo knows it by its identity."""
    old, name = function.__code__, f"_compilewatch_{function.__name__}"
    truthful = types.FunctionType(old, function.__globals__)
    function.__globals__[name] = lambda: answer(function.__name__, truthful)
    # With the old place, TorchScript still finds the old source.
    place = {"co_name": old.co_name, "co_filename": old.co_filename, "co_firstlineno": old.co_firstlineno}
    function.__code__ = eval(f"lambda: {name}()").__code__.replace(**place)


def _is_asked_by_torch() -> bool:
    frame: Any = sys._getframe(3)
    while frame.f_back and (
        (frame.f_code.co_name in _QUESTIONS and is_torchs_own(frame.f_code.co_filename))
        or frame.f_globals.get("__name__") in _FORWARDING_MODULES
    ):
        frame = frame.f_back
    return is_torchs_own(frame.f_code.co_filename)
