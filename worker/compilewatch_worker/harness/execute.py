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
from pathlib import Path
from typing import Any, Callable, NoReturn

import numpy

from . import probes
from .recording import Recorder, describe_exception

SEED = 0


class _AfterImport:
    """Calls back once a module has been imported, so a script can set variables before torch reads them."""

    def __init__(self) -> None:
        self._callbacks: dict[str, Callable[[Any], None]] = {}
        sys.meta_path.insert(0, self)

    def on(self, name: str, callback: Callable[[Any], None]) -> None:
        if name in sys.modules:
            callback(sys.modules[name])
        else:
            self._callbacks[name] = callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        callback = self._callbacks.pop(name, None)
        spec: Any = importlib.util.find_spec(name) if callback else None
        if callback is None or spec is None:
            return None
        # Put back until it has run: a lookup alone, without an import, must not use it up.
        self._callbacks[name] = callback
        execute = spec.loader.exec_module

        def execute_then_call(module: Any) -> None:
            execute(module)
            callback(module)

        spec.loader.exec_module = execute_then_call
        return spec


def main(run: dict[str, Any]) -> NoReturn:
    recorder = Recorder(run["files"])
    observers: list[Any] = []

    def prepare_torch(torch: Any) -> None:
        from . import interception
        from .observer import Observer

        torch.manual_seed(SEED)
        if run["default_device"]:
            torch.set_default_device(run["default_device"])
        observers.append(Observer(run, recorder))
        hooks.on("torch._dynamo", lambda dynamo: interception.install(dynamo, observers[0]))
        hooks.on("torch._inductor.config", prepare_inductor)
        for name in probes.MODULES:
            hooks.on(name, lambda module: probes.remember(module, Path(run["warm_cache"])))

    def prepare_inductor(config: Any) -> None:
        config.compile_threads = 1
        if run["fallback_random"]:
            config.fallback_random = True

    hooks = _AfterImport()
    hooks.on("torch", prepare_torch)
    faulthandler.enable()
    gc.set_threshold(50_000)  # Importing and tracing make many objects and little garbage.
    random.seed(SEED)
    numpy.random.seed(SEED)
    sys.argv = [run["script"]]
    sys.path[:0] = [run["scratch"]]
    sys.path.extend(run["extra_paths"])
    recorder.emit("start")

    ending = _run_script(run["script"])
    gc.collect()  # A corrupted heap often shows only when it is freed.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    recorder.emit("end", **ending, vector_bits=probes.vector_bits(), peak_bytes=peak and int(peak[1]) * 1024)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    if run["time_budget"] and observers:
        with contextlib.suppress(Exception):
            observers[0].time_last_call(run["time_budget"])
    os._exit(0)


def _run_script(path: str) -> dict[str, Any]:
    module = types.ModuleType("__main__")
    module.__file__ = path
    sys.modules["__main__"] = module
    try:
        exec(compile(Path(path).read_text("utf-8"), path, "exec", dont_inherit=True), vars(module))
        for thread in threading.enumerate():
            if thread is not threading.current_thread() and not thread.daemon:
                thread.join()
    except BaseException as error:
        if not isinstance(error, SystemExit):
            traceback.print_exc()
        if not isinstance(error, SystemExit) or error.code:
            return {"raised": describe_exception(error, path)}
    return {}
