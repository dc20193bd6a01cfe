"""Records how Dynamo reads the script: what handles each expression, and the guards that it makes."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import sys
import traceback
from typing import Any

from .recording import Recorder

_MOST_READINGS = 5000
_NOTED = "_compilewatch_noted"
_HANDLES = re.compile(r"call_\w+|var_getattr|(tp|nb|sq|mp)_\w+|\w+_impl")
_HANDLERS_FILE = re.compile(r"/torch/_dynamo/variables/(?!lazy|base|builder)")


class Tracing:
    def __init__(self, recorder: Recorder, script: str) -> None:
        self._recorder, self._script = recorder, script
        self._readings: set[tuple[Any, ...]] = set()

    def install(self) -> None:
        """Follow Dynamo, as far as this build has the parts."""
        for module, owner_name, name, follow in (
            ("symbolic_convert", "InstructionTranslatorBase", "step", self._step),
            ("guards", "CheckFunctionManager", "__init__", self._make_guards),
            ("guards", None, "get_guard_fail_reason", self._fail_guard),
        ):
            with contextlib.suppress(ImportError, AttributeError):
                owner: Any = importlib.import_module(f"torch._dynamo.{module}")
                owner = getattr(owner, owner_name) if owner_name else owner
                setattr(owner, name, _followed(getattr(owner, name), follow))

    def _step(self, step: Any, translator: Any) -> Any:
        """Have Dynamo take one instruction, and note which of its functions that went to."""
        at, outer = translator.instruction_pointer, sys.getprofile()
        is_own = translator.f_code.co_filename == self._script and at is not None
        handler, raised = _Handler(), None
        sys.setprofile(handler.hear if is_own and len(self._readings) < _MOST_READINGS else None)
        try:
            return step(translator)
        except Exception as error:
            # Holding on to the exception would keep its frames, and the modes that they have entered.
            if is_own and not vars(error).get(_NOTED):
                vars(error)[_NOTED], raised = True, type(error).__name__
                handler.code = _raiser(error) or handler.code
            raise
        finally:
            sys.setprofile(None if translator.output.root_tx is not translator else outer)
            if is_own:
                self._note(translator.instructions[at], translator.lineno, handler.code, raised)

    def _note(self, instruction: Any, line: int, code: Any, raised: str | None) -> None:
        place = getattr(instruction, "positions", None)  # From Python 3.11 on.
        span = place and [place.lineno, place.col_offset, place.end_lineno, place.end_col_offset]
        key = (str(span), line, instruction.opname, raised)
        if (code or raised) and key not in self._readings and len(self._readings) < _MOST_READINGS:
            self._readings.add(key)
            self._recorder.emit(
                "reading",
                line=line,
                span=span if span and None not in span else None,
                instruction=instruction.opname,
                file=code and f"torch/{code.co_filename.rpartition('/torch/')[2]}",
                function=code and getattr(code, "co_qualname", code.co_name).replace(".<locals>", ""),
                raised=raised,
            )

    def _make_guards(self, make: Any, *args: Any, **kwargs: Any) -> None:
        with contextlib.suppress(Exception):
            graph = next(each for each in (*args, *kwargs.values()) if hasattr(each, "guards"))
            self._recorder.emit(
                "guards", sources=sorted({each.name for each in graph.guards})[:_MOST_READINGS]
            )
        make(*args, **kwargs)

    def _fail_guard(self, find: Any, *args: Any, **kwargs: Any) -> Any:
        reason = find(*args, **kwargs)
        self._recorder.emit("failed_guard", text=str(reason)[:2000])
        return reason


class _Handler:
    """Follows the first chain of calls into Dynamo's handlers down to its last."""

    def __init__(self) -> None:
        self.code: Any = None
        self._owner: Any = None

    def hear(self, frame: Any, event: str, _: Any) -> None:
        code = frame.f_code
        if event == "call" and _HANDLES.fullmatch(code.co_name) and _HANDLERS_FILE.search(code.co_filename):
            owner = frame.f_locals.get("self")
            if (
                owner is None or owner is not self._owner or code.co_name != self.code.co_name
            ):  # Not `super()`.
                self.code, self._owner = code, owner
        elif event == "return" and code is self.code:
            sys.setprofile(None)


def _raiser(error: BaseException) -> Any:
    """Return the innermost handler in the traceback of an exception, or of the one that led to it."""
    for each in filter(None, (error.__context__, error)):
        codes = [frame.f_code for frame, _ in traceback.walk_tb(each.__traceback__)]
        if handlers := [code for code in codes if _HANDLERS_FILE.search(code.co_filename)]:
            return handlers[-1]
    return None


def _followed(real: Any, follow: Any) -> Any:
    @functools.wraps(real)
    def followed(*args: Any, **kwargs: Any) -> Any:
        return follow(real, *args, **kwargs)

    return followed
