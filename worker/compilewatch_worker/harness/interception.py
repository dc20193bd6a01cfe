"""Puts an observer around every callable that a script compiles, and around `backward`.

All ways to compile (`torch.compile`, `Module.compile`, `torch._dynamo.optimize`, decorated classes) end
in `OptimizeContext.__call__` with a function. Wrapping only that result leaves compiled modules as
the real thing, and keeps the observer outside the frames that Dynamo evaluates.
"""

from __future__ import annotations

import functools
import sys
import time
from pathlib import Path
from typing import Any

import torch

from .observer import Observer

_TORCH = str(Path(torch.__file__).parent) + "/"
_HARNESS = str(Path(__file__).parent) + "/"
_PUBLIC_ROUTES = frozenset(
    "__init__.py compiler/__init__.py _dynamo/__init__.py _dynamo/eval_frame.py nn/modules/module.py".split()
)
_NOT_ERRORS = frozenset(("Unsupported", "SkipFrame", "RecompileLimitExceeded", "UserError"))


def install(dynamo: Any, observer: Observer) -> None:
    context_class = dynamo.eval_frame.OptimizeContext
    compile_function = context_class.__call__
    optimize = dynamo.optimize
    compile_frame = dynamo.convert_frame._compile

    def wrap(context: Any, target: Any) -> Any:
        if observer.depth and observer.compiling:
            return compile_function(context, target)
        if not (vars(context).get("_observed") or _asked_by_script()):
            return compile_function(context, target)
        context._observed = True
        if observer.mode == "identity" or observer.depth:
            return target
        try:
            compiled = compile_function(context, target)
        except Exception as error:
            if observer.compiling:
                observer.note_error(error)
                raise
            compiled = target
        if isinstance(target, (torch.nn.Module, type, staticmethod)):
            return compiled  # torch has come back here with the function inside.
        return _observed(observer, target, compiled)

    @functools.wraps(optimize)
    def optimize_with_backend(*args: Any, **kwargs: Any) -> Any:
        if observer.depth or _asked_by_script():
            args, kwargs = args[1:], {**kwargs, "backend": observer.backend}
        return optimize(*args, **kwargs)

    @functools.wraps(compile_frame)
    def timed_compile_frame(*args: Any, **kwargs: Any) -> Any:
        started, before = time.perf_counter(), observer.compile_seconds
        try:
            return compile_frame(*args, **kwargs)
        except Exception as error:
            names = {kind.__name__ for kind in type(error).__mro__}
            if dynamo.config.suppress_errors and not names & _NOT_ERRORS:
                observer.note_error(error)
            raise
        finally:
            observer.compile_seconds = before + time.perf_counter() - started

    class Engine(torch._C._ImperativeEngine):  # type: ignore[misc]
        def run_backward(self, *args: Any, **kwargs: Any) -> Any:
            if observer.depth:
                return engine.run_backward(*args, **kwargs)
            return observer.watch_backward(engine.run_backward, args, kwargs)

    engine = torch.autograd.Variable._execution_engine
    torch.autograd.Variable._execution_engine = Engine()
    context_class.__call__ = wrap
    dynamo.convert_frame._compile = timed_compile_frame
    if observer.backend:
        dynamo.optimize = optimize_with_backend
    # After a graph break these can be entered while Dynamo is watching for frames to compile.
    sample = _observed(observer, len, len)
    for function in (wrap, optimize_with_backend, Engine.run_backward, sample):
        dynamo.eval_frame.skip_code(function.__code__)
    observer.start(dynamo)


def _observed(observer: Observer, original: Any, compiled: Any) -> Any:
    target = compiled if observer.compiling else original

    @functools.wraps(compiled)
    def observed(*args: Any, **kwargs: Any) -> Any:
        if observer.depth:
            return target(*args, **kwargs)
        return observer.watch_call(target, original, args, kwargs)

    # With torch's own marks, Dynamo looks through this wrapper exactly as it does through its own.
    marks = vars(observed)
    marks.update(getattr(compiled, "__dict__", {}), _observed_function=original)
    if "_torchdynamo_wrapper_id" in marks:
        marks["_torchdynamo_wrapper_id"] = id(observed)
    return observed


def _asked_by_script() -> bool:
    """Say whether the script asked for this compilation, and not torch itself, as `torch.cond` does."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith((_TORCH, _HARNESS)):
        code = frame.f_code
        if code.co_filename.startswith(_TORCH) and (
            code.co_filename[len(_TORCH) :] not in _PUBLIC_ROUTES
            or code.co_name in ("export", "explain", "inner")
        ):
            return False
        frame = frame.f_back
    return True
