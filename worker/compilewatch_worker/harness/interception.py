"""Puts an observer around every callable that a script compiles, and around `backward`.

All ways to compile (`torch.compile`, `Module.compile`, `torch._dynamo.optimize`, decorated classes) end
in `OptimizeContext.__call__` with a function. Wrapping only that result leaves compiled modules as
the real thing, and keeps the observer outside the frames that Dynamo evaluates.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from pathlib import Path
from typing import Any, Iterator

import torch

from . import answers, exports, higher_order, lanes, probes, work  # noqa: F401 - The warm-up preloads this module alone.
from .callers import TORCH, is_torchs_own
from .observer import Observer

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
        lane = lanes.current.lane
        if lane.is_making or (lane.depth and observer.compiling):
            return compile_function(context, target)
        way = vars(context).get("_observed") or _way_of_caller()
        is_left_to_torch = observer.mode == "identity" and not observer.compiles_nothing
        if way is None or (way == "higher_order" and (is_left_to_torch or higher_order.is_transformed())):
            return compile_function(context, target)
        context._observed = way
        if observer.mode == "identity" or lane.depth:
            return target
        try:
            with observer.unreplaced():
                compiled = compile_function(context, target)
        except Exception as error:
            if observer.compiling:
                observer.note_error(error)
                raise
            compiled = target
        if isinstance(target, (torch.nn.Module, type, staticmethod)):
            return compiled  # torch has come back here with the function inside.
        return _observed(observer, way, target, compiled, getattr(context, "compiler_config", None) or {})

    @functools.wraps(optimize)
    def optimize_with_backend(*args: Any, **kwargs: Any) -> Any:
        lane = lanes.current.lane
        if not lane.is_making and (lane.depth or _way_of_caller() == "compile"):
            args, kwargs = (
                args[1:],
                {**kwargs, "backend": probes.BACKENDS.get(observer.backend or "", observer.backend)},
            )
        return optimize(*args, **kwargs)

    @functools.wraps(compile_frame)
    def timed_compile_frame(*args: Any, **kwargs: Any) -> Any:
        started, before = time.perf_counter(), observer.compile_seconds
        try:
            with work.of_layer("dynamo"):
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
            if lanes.current.lane.depth:
                return engine.run_backward(*args, **kwargs)
            return observer.watch_backward(engine.run_backward, args, kwargs)

    engine = torch.autograd.Variable._execution_engine
    torch.autograd.Variable._execution_engine = Engine()
    context_class.__call__ = wrap
    dynamo.convert_frame._compile = timed_compile_frame
    if observer.backend:
        dynamo.optimize = optimize_with_backend
    # After a graph break these can be entered while Dynamo is watching for frames to compile.
    sample = _observed(observer, "compile", len, len, {})
    for function in (wrap, optimize_with_backend, Engine.run_backward, sample):
        dynamo.eval_frame.skip_code(function.__code__)
    if not observer.compiling:
        higher_order.replace(lambda: observer.marks.add("plain_operators"))
        answers.install(observer.pretends, lambda: observer.marks.add("asked"))
    observer.start(dynamo)


def watch_compiled_autograd(module: Any, observer: Observer) -> None:
    """Have backward passes observed while compiled autograd is on. In eager, it stays off."""
    name = "_enable" if hasattr(module, "_enable") else "enable"
    enable = getattr(module, name)

    @contextlib.contextmanager
    def enabled(*args: Any, **kwargs: Any) -> Iterator[None]:
        observer.autograd_compilers += 1
        observer.marks.add("compiled_autograd")
        try:
            with enable(*args, **kwargs) if observer.compiling else contextlib.nullcontext():
                yield
        finally:
            observer.autograd_compilers -= 1

    setattr(module, name, enabled)


def _observed(observer: Observer, way: str, original: Any, compiled: Any, options: dict[str, Any]) -> Any:
    target = compiled if observer.compiling else original

    @functools.wraps(compiled)
    def observed(*args: Any, **kwargs: Any) -> Any:
        if lanes.current.lane.depth:
            return target(*args, **kwargs)
        settings = sys.modules.get("torch._inductor.config")
        eager_random = options.get("fallback_random") or getattr(settings, "fallback_random", False)
        return observer.watch_call(way, compiled, original, args, kwargs, eager_random=bool(eager_random))

    # With torch's own marks, Dynamo looks through this wrapper exactly as it does through its own.
    marks = vars(observed)
    marks.update(getattr(compiled, "__dict__", {}), _observed_function=original)
    if "_torchdynamo_wrapper_id" in marks:
        marks["_torchdynamo_wrapper_id"] = id(observed)
    return observed


def _way_of_caller() -> str | None:
    """Name the way in which a compilation was asked for. Return None if torch wants it for its own ends."""
    frame: Any = sys._getframe(1)
    while frame is not None and (
        is_torchs_own(frame.f_code.co_filename) or frame.f_code.co_filename.startswith(_HARNESS)
    ):
        code, frame = frame.f_code, frame.f_back
        file = code.co_filename[len(TORCH) :]
        if code.co_filename.startswith(_HARNESS) or file == "_higher_order_ops/utils.py":
            continue
        if file in higher_order.FILES:
            return "higher_order"
        # `explain` compiles for the script, in a function that is named as the old export's is.
        is_export = code.co_name in ("export", "inner") and "break_reasons" not in code.co_cellvars
        if file not in _PUBLIC_ROUTES or is_export:
            return None
    return "compile"
