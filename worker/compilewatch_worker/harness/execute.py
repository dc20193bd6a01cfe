"""Runs one pass over a script, in the current process."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib.util
import os
import random
import re
import sys
import threading
import traceback
import types
import weakref
import zlib
from pathlib import Path
from typing import Any, Callable, NoReturn

import numpy

from . import (
    kernels,
    lanes,
    lifetimes,
    listeners,
    muting,
    programs,
    sandbox,
    testing,
    threads,
    unexported,
    vector_isa,
    work,
)
from .recording import Recorder, describe_exception

SEED = 0


class _AfterImport:
    """Calls back once a module has been imported, so a script can set variables before torch reads them."""

    def __init__(self) -> None:
        self._callbacks: dict[str, list[Callable[[Any], None]]] = {}
        sys.meta_path.insert(0, self)

    def on(self, name: str, callback: Callable[[Any], None]) -> None:
        if name in sys.modules:
            callback(sys.modules[name])
        else:
            self._callbacks.setdefault(name, []).append(callback)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        callbacks = self._callbacks.pop(name, None)
        spec: Any = importlib.util.find_spec(name) if callbacks else None
        if callbacks is None or spec is None:
            return None
        # Put back until they have run: a lookup alone, without an import, must not use them up.
        self._callbacks[name] = callbacks
        execute = spec.loader.exec_module

        def execute_then_call(module: Any) -> None:
            execute(module)
            for callback in callbacks:
                callback(module)

        spec.loader.exec_module = execute_then_call
        return spec


def main(run: dict[str, Any]) -> NoReturn:
    """Run the script, record how it ended, and exit."""
    recorder, first_process = Recorder(run["files"]), os.getpid()
    observers = _prepare_plain(run) if run["mode"] == "plain" else _prepare(run, recorder, SEED)
    asked = set() if run["mode"] in ("compiled", "plain") else listeners.hear_variables()
    sys.argv = [run["script"]]
    sys.path[:0] = [run["scratch"]]
    sys.path.extend(run["extra_paths"])
    recorder.emit("start")

    module, watcher = types.ModuleType("__main__"), lifetimes.Lifetimes(run["watched_lines"])
    if run["collect"]:
        ending = testing.list_tests(run["collect"], recorder)
    elif run["test"]:
        ending = testing.run_test(run["test"], run["script"])
    else:
        ending = _run_script(module, run["script"], muting.compiler(run, recorder), watcher)
    if run["mode"] == "identity" and observers and not ending:
        ending = _late_fault(run["script"])
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    if os.getpid() != first_process:
        os._exit(1 if ending else 0)
    gc.collect()  # A corrupted heap often shows only when it is freed.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    alive = {name: each() is not None for name, each in vars(module).items() if type(each) is weakref.ref}
    recorder.emit(
        "end",
        **ending,
        alive=alive,
        looks=watcher.looks,
        asked_for=sorted(asked),
        vector_bits=vector_isa.vector_bits(),
        peak_bytes=peak and int(peak[1]) * 1024,
    )
    for observer in observers:
        observer.repeat_calls()
    os._exit(0)


def join(run: dict[str, Any], files: dict[str, Any], lane: str) -> None:
    """Observe this interpreter, which the script has started, as part of the same pass."""
    run["files"] = {
        name: handle.detach() if hasattr(handle, "detach") else handle for name, handle in files.items()
    }
    lanes.enter_process(lane)
    _prepare(run, Recorder(run["files"]), zlib.crc32(lane.encode()))


def join_as_program(invitation: dict[str, Any]) -> None:
    """Observe this interpreter, which the script has started as a program of its own."""
    run, lane = invitation["run"], programs.own_lane(invitation)
    run["program"] = "<string>" if sys.argv[0] == "-c" else os.path.abspath(sys.argv[0])  # noqa: PTH100
    recorder, print_exception = Recorder(run["files"]), sys.excepthook

    def report_and_print(kind: Any, error: BaseException, trace: Any) -> None:
        raised = describe_exception(error, run["script"])
        recorder.emit("failed", raised={**raised, "lines": raised["lines"] or run["started_at"][::-1]})
        print_exception(kind, error, trace)

    sys.excepthook = report_and_print
    sys.path.extend(run["extra_paths"])
    recorder.emit("joined", lane=invitation["lane"])
    join(run, run["files"], lane)


def _prepare_plain(run: dict[str, Any]) -> list[Any]:
    """Set up only what torch needs in the sandbox. Nothing is observed, and nothing is seeded."""
    sandbox.allow_renames()
    sandbox.allow_touch()
    hooks = _AfterImport()
    for name in vector_isa.MODULES:
        hooks.on(name, lambda module: vector_isa.remember(module, Path(run["warm_cache"])))
    return []


def _prepare(run: dict[str, Any], recorder: Recorder, seed: int) -> list[Any]:
    """Set up the hooks of a pass. Return a list that gets the observer once torch has been imported."""
    observers: list[Any] = []

    def report(error: BaseException) -> None:
        recorder.emit("failed", raised=describe_exception(error, run["script"]))

    def report_warning() -> None:
        if run["mode"] == "compiled" or not lanes.current.lane.is_making:
            recorder.emit("warned")

    def report_clock() -> None:
        for observer in observers:
            observer.marks.add("clock")

    def prepare_torch(torch: Any) -> None:
        from . import exports, interception
        from .observer import Observer

        torch.manual_seed(seed)
        threads.start(torch)
        observer = Observer(run, recorder)
        observers.append(observer)
        hooks.on("torch._dynamo", lambda dynamo: interception.install(dynamo, observer))
        hooks.on(
            "torch._dynamo.compiled_autograd", lambda it: interception.watch_compiled_autograd(it, observer)
        )
        hooks.on("torch._inductor.config", prepare_inductor)
        observer.inspection.install(hooks.on)
        if observer.compiling:
            work.install(hooks.on, recorder, counts=run["timed"])
        if observer.compiles_nothing:
            unexported.install(hooks.on)
        elif run["mode"] != "identity":
            exports.Exports(observer).install(hooks.on)
        for name in vector_isa.MODULES:
            hooks.on(name, lambda module: vector_isa.remember(module, Path(run["warm_cache"])))

    def prepare_inductor(config: Any) -> None:
        config.compile_threads = 1
        if run["fallback_random"]:
            config.fallback_random = True

    sandbox.allow_renames()
    sandbox.allow_touch()
    hooks = _AfterImport()
    hooks.on("torch", prepare_torch)
    hooks.on("sympy", lambda _: work.steady_sympy())
    hooks.on("unittest.result", lambda module: listeners.hear_unittest(module, report))
    hooks.on("multiprocessing.process", lambda module: lanes.follow_processes(module, report))
    hooks.on("multiprocessing.spawn", lambda module: lanes.follow_spawns(module, run))
    # The server would import the script before any child has joined.
    hooks.on("multiprocessing.forkserver", lambda module: module.set_forkserver_preload([]))
    for loader in muting.LOADERS if run["muted"] or run["passed_over"] else ():
        hooks.on(loader, lambda module: setattr(module, "compile", muting.compiler(run, recorder)))
    lanes.follow_threads_and_forks(report)
    programs.follow(run, recorder)
    if run["warning"]:
        listeners.hear_warnings(run["warning"], report_warning)
    if run["kernels"] or run["timed"]:
        store = run["kernels"] and run["kernels"]["store"]
        kernels.follow(store, lambda: recorder.emit("note", what="reused kernels"))
    if run["mode"] in ("eager", "reference"):
        listeners.hear_clocks(run["scratch"], bool(run["fill"]), report_clock)
    faulthandler.enable(run["files"]["log"])  # A script may capture what its programs print.
    gc.set_threshold(50_000)  # Importing and tracing make many objects and little garbage.
    random.seed(seed)
    numpy.random.seed(seed)
    return observers


def _run_script(
    module: types.ModuleType, path: str, compile_muted: Callable[..., Any], watcher: lifetimes.Lifetimes
) -> dict[str, Any]:
    module.__file__ = path
    sys.modules["__main__"] = module
    try:
        source = watcher.watching(Path(path).read_text("utf-8"), path)
        exec(compile_muted(source, path, "exec"), vars(module))
        _wait_for_others()
    except BaseException as error:
        if not isinstance(error, SystemExit):
            traceback.print_exc()
        if not isinstance(error, SystemExit) or error.code:
            return {"raised": describe_exception(error, path)}
    return {}


def _late_fault(path: str) -> dict[str, Any]:
    """Find a kernel's fault that nothing has waited for. Where calls are observed, each of them waits."""
    from . import snapshot

    try:
        snapshot.wait_for_device()
    except RuntimeError as error:
        return {"raised": describe_exception(error, path)}
    return {}


def _wait_for_others() -> None:
    """Wait for the threads and processes that Python would wait for as it exits."""
    for stop_pool in reversed(getattr(threading, "_threading_atexits", [])):
        stop_pool()
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and not thread.daemon:
            thread.join()
    processes: Any = sys.modules.get("multiprocessing")
    for child in processes.active_children() if processes else ():
        if not (child.daemon or "Manager" in child.name):
            child.join()
